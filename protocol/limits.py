"""Named limits on everything that a user or a peer can make large."""

KIB = 1024
MIB = 1024 * KIB

MAX_AGENTS = 2_000_000
MAX_DIRECTED_LINKS = 40_000_000
MAX_DEPTH = 16
MAX_DIMENSIONS = 256
MAX_ROUNDS = 2**31 - 1
MAX_SETTLE = 100_000
MAX_NAME_CHARS = 200
MAX_SERIES = 100_000  # On one gateway.
MAX_RELAYED_METRICS = 10_000  # Of which a node has no series itself.
MAX_LOCAL_NODES = 1024
MAX_EXTRA_COLUMNS = 64
MAX_COEFFICIENTS = 64
MAX_LEARNER_TERMS = 10_000
MAX_PARAMETERS = 2**20
MAX_EARLY_NUMBERS = 2**18  # That wait for a run, or for a row.

# Squares and count-weighted sums of such values stay far from overflow.
MAX_SAMPLE = 1e50
MAX_MEAN = 2 * MAX_SAMPLE  # With room for rounding.
MAX_COUNT = 1e15
# With the noise of the least ε on such a range, a mean is still far below MAX_MEAN.
MAX_PRIVATE_SAMPLE = 1e30
MIN_EPSILON = 1e-6
MAX_EPSILON = 1e6
# Later than the year 5000, so a count of milliseconds or less.
MAX_SECONDS = 1e11

MAX_FRAME_BYTES = 4 * MIB
MAX_MESSAGE_BYTES = 1024 * MIB
MAX_HANDSHAKE_BYTES = 4 * KIB
MAX_UNSENT_MESSAGES = 8
MAX_UNSENT_BYTES = 4 * MIB
MAX_QUEUED_FRAMES = 4
MAX_QUEUED_CHANGES = 4096

HANDSHAKE_SECONDS = 10.0
CLOSE_SECONDS = 1.0
MAX_PENDING_CONNECTIONS = 512
MAX_REQUEST_BYTES = 4 * MIB
REQUEST_SECONDS = 30.0

MAX_BACKLOG_BYTES = 32 * MIB
MAX_LISTED_PARTNERS = 32
MAX_CLIPPED_LINKS = 10_000  # That one node names.
