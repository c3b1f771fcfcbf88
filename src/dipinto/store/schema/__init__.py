"""Every name and key that a project stores, spelt out. One module per stored file or detector.

These strings are the project format: renaming code must never change them.
"""
