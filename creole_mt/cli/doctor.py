"""`doctor`."""

import typer

from creole_mt.cli.options import Device, TrainingPrecision


def doctor(device: Device = None, precision: TrainingPrecision = None) -> None:
    """Check that training and decoding work on this machine, and print what a bug report needs.

    It trains a toy model on the device, and compares the results with those of plain fp32 on the CPU.

    \b
    creole-mt doctor
    """
    from creole_mt.api.doctor import examine

    failed = False
    for finding in examine(device, precision):
        print(finding, flush=True)
        failed |= finding.passed is False
    print(f"\n{'A check failed' if failed else 'All is well'}. In a bug report, paste all of the above.")
    raise typer.Exit(int(failed))
