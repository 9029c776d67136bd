"""Which of a table's columns plays which role."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..errors import ReproError


@dataclass(frozen=True)
class Columns:
    """The header names accepted for each role. The first is the standard one, and wins over the others."""

    names: Mapping[str, Sequence[str]]
    optional: Collection[str] = ()

    def found(self, header: Sequence[str]) -> int:
        """How many required roles this header can fill."""
        return sum(bool(self._matches(role, header)) for role in self.names if role not in self.optional)

    def locate(self, header: Sequence[str], place: str) -> dict[str, int]:
        """The position of each role that is present. Refuses a missing or an ambiguous column."""
        positions: dict[str, int] = {}
        for role, names in self.names.items():
            matches = self._matches(role, header)
            if len(matches) > 1:
                rivals = " and ".join(f"{header[i].strip()!r} (column {i + 1})" for i in matches)
                raise ReproError(f"{place}: {rivals} could each be the {role}; {_cure(role, 'one')}")
            if matches and matches[0] in positions.values():
                raise ReproError(f"{place}: column {header[matches[0]]!r} cannot also be the {role}")
            if matches:
                positions[role] = matches[0]
            elif role not in self.optional:
                seen = ", ".join(repr(name.strip()[:40]) for name in header[:12]) or "none"
                raise ReproError(f"{place}: no column {names[0]!r} among {seen}; {_cure(role, 'a column')}")
        return positions

    def _matches(self, role: str, header: Sequence[str]) -> list[int]:
        standard, *others = map(plain, self.names[role])
        present = [plain(name) for name in header]
        accepted = [standard] if standard in present else others
        return [i for i, name in enumerate(present) if name in accepted]


def plain(name: str) -> str:
    """The same for header names that differ only in case, spacing or underscores."""
    return " ".join(name.casefold().replace("_", " ").split())


def _cure(role: str, what: str) -> str:
    return f"rename {what} in the header, or set the option {role.split()[0]}_column"  # "text 2" is a text
