"""Finding files, unpacking and parsing them, and pairing labels with their pictures."""
