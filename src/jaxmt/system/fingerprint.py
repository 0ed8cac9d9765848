"""The stored record of what some code computes. `assembly/fingerprints.py` makes these."""

from pydantic import BaseModel


class Fingerprint(BaseModel, frozen=True):
    """Hashes that show whether two versions of some code compute the same.

    Other versions of JAX, Flax or Optax trace the same code to other operations. So across
    versions, the hashes of the sources are compared in place of the traces.

    Attributes:
        traced: The hash of the operations that the code traces to.
        libraries: The versions of the libraries that traced it.
        jaxmt_source: The hash of jaxmt's source files.
        own_source: The hash of the files behind a user's custom parts. It is empty if there are
            no such parts, and None if they have no file.
    """

    traced: str
    libraries: str
    jaxmt_source: str
    own_source: str | None

    @classmethod
    def of_hash(cls, sha256: str) -> "Fingerprint":
        """Return the fingerprint of something whose hash no library's version changes."""
        return cls(traced=sha256, libraries="", jaxmt_source=sha256, own_source="")

    def differs(self, other: "Fingerprint") -> bool:
        """Return whether the two may compute different results."""
        if self.libraries == other.libraries:
            return self.traced != other.traced
        if self.own_source is None:
            return True
        return self.jaxmt_source != other.jaxmt_source or self.own_source != other.own_source

    @property
    def has_custom_code(self) -> bool:
        """Whether any part comes from a user's code."""
        return self.own_source != ""

    def differs_in_custom_code(self, other: "Fingerprint") -> bool:
        """Return whether they differ, and a change in jaxmt alone does not explain it."""
        if not self.has_custom_code or not self.differs(other):
            return False
        same_custom_source = self.own_source is not None and self.own_source == other.own_source
        only_jaxmt_changed = same_custom_source and self.jaxmt_source != other.jaxmt_source
        return not only_jaxmt_changed


Fingerprints = dict[str, Fingerprint]


def first_changed(old: Fingerprints, new: Fingerprints) -> str | None:
    """Return the name of the first recorded fingerprint that differs now, or None if none does."""
    for name in new:
        if name in old and old[name].differs(new[name]):
            return name
    return None
