"""The base table's versions, and the tags that keep some of them."""

import json
from datetime import datetime
from typing import TypedDict

from upwell import _handles, _native
from upwell._running import threaded
from upwell.errors import NotFoundError


class Version(TypedDict):
    version: int
    timestamp: datetime  # In local time.
    metadata: dict[str, str]


class Tag(TypedDict):
    version: int


def list_versions(lease: _handles.Lease) -> list[Version]:
    return [
        Version(
            version=each["version"],
            timestamp=datetime.fromtimestamp(each["timestamp_ms"] / 1000),
            metadata={"total_rows": str(each["rows"]), "total_fragments": str(each["fragments"])},
        )
        for each in json.loads(_native.list_versions(lease.handle))
    ]


class Tags:
    """Names for versions. Clean-up spares a tagged version, and `checkout` takes its name."""

    def __init__(self, lease: _handles.Lease) -> None:
        self._lease = lease

    def _latest(self) -> _handles.Lease:
        """The handle of a version that is checked out cannot write."""
        lease = self._lease
        if lease.handle is None or "version" not in lease.options:
            return lease
        return _handles.lease(lease.uri, _handles.changed(lease.options, version=None))

    def _set(self, tag: str, version: int, move: bool) -> None:
        checked_out = self._lease.options.get("version") or 0
        _native.set_tag(self._latest().handle, tag, version, checked_out, move)

    def list(self) -> dict[str, Tag]:
        """Every tag, by name."""
        tags = json.loads(_native.list_tags(self._lease.handle))
        return {tag["name"]: Tag(version=tag["version"]) for tag in tags}

    def get_version(self, tag: str) -> int:
        """The version that the tag names."""
        if found := self.list().get(tag):
            return found["version"]
        raise NotFoundError(f'the table has no tag "{tag}"')

    def create(self, tag: str, version: int) -> None:
        """Names a version. The name has ASCII letters, digits, '-', '_' and single inner dots.

        A tag of the current version holds every acknowledged row, and so may name a later one.
        A tag of the version that is checked out holds just what that reads.
        """
        self._set(tag, version, False)

    def update(self, tag: str, version: int) -> None:
        """Moves a tag to another version."""
        self._set(tag, version, True)

    def delete(self, tag: str) -> None:
        """Removes a tag, after which clean-up may remove its version."""
        _native.drop_tag(self._latest().handle, tag)

    def __repr__(self) -> str:
        return f"Tags({self._lease.uri!r})"


class AsyncTags:
    """Tags for asyncio."""

    def __init__(self, tags: Tags) -> None:
        self._sync = tags

    list = threaded(Tags.list)
    get_version = threaded(Tags.get_version)
    create = threaded(Tags.create)
    update = threaded(Tags.update)
    delete = threaded(Tags.delete)

    def __repr__(self) -> str:
        return f"Async{self._sync!r}"
