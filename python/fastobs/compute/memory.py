"""How much memory this process can still take, inside a container or a batch job too."""

from collections.abc import Iterator
from pathlib import Path

# For control groups v2 and v1: the controller, then the files of the limit and the use, and the
# entry of memory.stat that counts page cache, which the kernel gives back on demand.
_LAYOUTS = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def control_group_room(root: Path = Path("/")) -> Iterator[int]:
    """The bytes left under the limit of each control group that encloses this process."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _LAYOUTS:
            continue
        limit_file, use_file, cache_entries = _LAYOUTS[controller]
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / controller / group
            try:
                limit = int((folder / limit_file).read_text())
                used = int((folder / use_file).read_text())
                entries = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            except (OSError, ValueError):  # not visible from here, or a limit of "max"
                continue
            yield limit - used + sum(int(entries.get(name, 0)) for name in cache_entries)


def available_memory() -> int:
    import resource

    import psutil

    room = [psutil.virtual_memory().available, *control_group_room()]
    address_limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_limit != resource.RLIM_INFINITY:
        room.append(address_limit - psutil.Process().memory_info().vms)
    return max(0, int(min(room)))
