"""How nodes are told apart. A node's key is the SHA-256 of its certificate, in hexadecimal."""

from colme.protocol.handshake import Answer

TOKEN_KEY = ""
"""Of whoever holds the shared token."""
REVOKED_KEY = "revoked"
"""No certificate has it."""

# The digit is the version of the secret's format.
INVITATION_PREFIX = "colme-node-1."
READ_ONLY_PREFIX = "colme-read-1."

NO_ADDRESS = "127.0.0.1:0"
"""What a dial-only node advertises."""


class Introduction(Answer):
    certificate: bytes = b""
    """In place of the proof, it asks for TLS inside the channel, which proves its key."""
