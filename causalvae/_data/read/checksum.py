"""What tells a file from its later versions."""

import hashlib
import os


def checksum(path: str) -> str:
    """The file's SHA-256. It is empty for what cannot be read twice, such as a pipe, or at all."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
