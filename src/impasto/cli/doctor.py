from dataclasses import asdict
from json import dumps

from impasto.cli.console import report


def main(json: bool = False) -> int:
    """Say what this machine has and what will be used, and check the kernels.

    Args:
        json: Print the findings as JSON.
    """
    from impasto.api import doctor

    diagnosis = doctor()
    if json:
        report(dumps({"ok": diagnosis.ok, **asdict(diagnosis)}))
    else:
        for finding in diagnosis.findings:
            report(f"{finding.status:7} {finding.subject}: {finding.detail}")
        report(f"--device auto takes {diagnosis.device}.")
    return 0 if diagnosis.ok else 1
