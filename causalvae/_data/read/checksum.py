"""What tells a file from its later versions."""

import hashlib
import os


def checksum(path: str) -> str:
    """The file's SHA-256. It is empty for what cannot be read twice, such as a pipe, and for a file that is gone."""
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
