"""Who has been invited, and who shut out. Nothing stored here lets anyone in without the token."""

from colme.coordinator.store.facts import Facts
from colme.protocol.control import Register
from colme.protocol.errors import RefusedError
from colme.protocol.identity import REVOKED_KEY, TOKEN_KEY

UNKNOWN = "this invitation was revoked or replaced, or is newer than the coordinator's backup"


def revoked(name: str) -> RefusedError:
    return RefusedError(f"node {name} was revoked; it needs a new secret from colme invite")


class Admissions:
    """Changes go to the database, in the caller's transaction."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self.reload()

    def reload(self) -> None:
        self.keys = dict(self._facts.invitations)
        """By the node's name; REVOKED_KEY for one that is shut out."""
        self.watchers = dict(self._facts.watchers)
        """The digests of read-only secrets, by name."""
        self.holders = self._facts.holders
        """The identity of those who hold the token, encrypted under it."""

    def set_key(self, name: str, key: str, most_agents: int | None = None) -> None:
        self._facts.invitations = self.keys | {name: key}
        self._facts.most_agents = self._facts.most_agents | {name: most_agents}
        self.reload()

    def set_watcher(self, name: str, digest: str | None) -> None:
        others = {other: known for other, known in self.watchers.items() if other != name}
        self._facts.watchers = others | ({name: digest} if digest else {})
        self.reload()

    def set_holders(self, pem: str) -> None:
        self._facts.holders = pem
        self.reload()

    def check(self, message: Register, key: str) -> None:
        """Raises RefusedError unless the owner of `key` may register so."""
        name, expected = message.name, self.keys.get(message.name)
        if key != TOKEN_KEY and key != expected:
            owner = next((owner for owner, known in self.keys.items() if known == key), None)
            raise RefusedError(f"this invitation is for {owner}, not {name}" if owner else UNKNOWN)
        if expected == REVOKED_KEY:
            raise revoked(name)
        most = self._facts.most_agents.get(name) if key != TOKEN_KEY else None
        if most and (message.gateway or message.agents > most):
            raise RefusedError(f"node {name} was invited for {most} agent(s), and as no gateway")
