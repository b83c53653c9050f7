from impasto.cli.console import report


def main(clear: bool = False) -> int:
    """Say what the cache folder holds, all of which impasto can make again.

    Args:
        clear: Delete it. Do not do so while anything is training.
    """
    from impasto.api import cache

    found = cache(clear=clear)
    for kind, size in found.sizes.items():
        report(f"{size / 1e6:9,.1f} MB  {kind}")
    report(f"{'Deleted from' if clear else 'These are in'} {found.folder}")
    return 0
