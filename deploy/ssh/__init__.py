"""Running an experiment on machines that are reached by SSH."""

import warnings

# asyncssh names ciphers that cryptography has deprecated, and users can do nothing about it.
warnings.filterwarnings("ignore", module=r"asyncssh\.crypto\.")
