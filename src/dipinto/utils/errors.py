"""Errors caused by the user's input."""


class InputError(Exception):
    """An invalid argument or unusable input. The message names the cause."""


class UnreadableImageError(InputError):
    """An image is missing or cannot be decoded. Batch operations skip it."""

    def __init__(self, image: str, reason: str) -> None:
        super().__init__(image, reason)
        self.image, self.reason = image, reason

    def __str__(self) -> str:
        return f"{self.image}: {self.reason}"
