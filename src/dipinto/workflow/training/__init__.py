"""The steps that `learn` and `update` share."""
