"""`serve`."""

import logging
import signal
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

from creole_mt.cli.options import Device, option
from creole_mt.errors import CreoleMTError

_MIN_KEY_CHARACTERS = 12
_SMALL_MODELS_BYTES = 100_000_000


def serve(
    model: Annotated[
        list[str] | None,
        option("Repeatable.  [default: $CREOLE_MT_MODEL, else the newest under ./runs, if any]", "MODEL"),
    ] = None,
    host: Annotated[str, option("The address to listen on. Any but loopback needs --key.", "ADDRESS")] = (
        "127.0.0.1"
    ),
    port: Annotated[int, option("0 takes any that is free.", "N", min=0, max=65_535)] = 5000,
    store: Annotated[Path, option("Where to keep what users save and train.", "DIR")] = Path("store"),
    key: Annotated[str | None, option("Needed to translate.", "TEXT", envvar="CREOLE_MT_KEY")] = None,
    edit_key: Annotated[
        str | None, option("Needed to save, and to train.", "TEXT", envvar="CREOLE_MT_EDIT_KEY")
    ] = None,
    allow_host: Annotated[
        list[str] | None, option("A host name that clients reach the server by. Repeatable.", "NAME")
    ] = None,
    train_config: Annotated[
        Path | None, option("Options of `train`, for the training that the page starts.", "FILE")
    ] = None,
    workers: Annotated[
        int | None, option("Processes that translate.  [default: 2 for small models on a CPU]", "N", min=1)
    ] = None,
    device: Device = None,
) -> None:
    """Serve a page to translate, correct and improve a model, and LibreTranslate's API.

    With no model, the page trains one from a table.

    \b
    creole-mt serve --model runs/hat-eng
    creole-mt serve --host 0.0.0.0 --key "$KEY" --edit-key "$OTHER_KEY"
    """
    from creole_mt.config import read_config
    from creole_mt.model.locate import default_model
    from creole_mt.server.guard import Keys, is_loopback

    if not key and (allow_host or not is_loopback(host)):
        raise CreoleMTError(
            f"Other computers could reach the server at {(allow_host or [host])[0]}, so it needs a --key. "
            "Add an --edit-key for those who may save and train."
        )
    for one in filter(None, (key, edit_key)):
        if len(one) < _MIN_KEY_CHARACTERS or not all("!" <= character <= "~" for character in one):
            raise CreoleMTError(f"A key needs {_MIN_KEY_CHARACTERS} or more ASCII characters, and no space.")
    if key and key == edit_key:
        raise CreoleMTError("--key and --edit-key must differ.")
    training = read_config(train_config) if train_config else {}
    if fixed := sorted(training.keys() & {"data", "out", "pair", "init"}):
        raise CreoleMTError(f"{train_config} cannot set `{fixed[0]}`, which the page chooses.")
    if not model:
        with suppress(CreoleMTError):
            model = [default_model()]

    from creole_mt.server.app import create_server, listen
    from creole_mt.server.service import Service

    workers = workers or _default_workers(model or [], device)
    with (
        listen(host, port) as listener,
        closing(Service(model or [], store, Keys(key, edit_key), device, training, workers)) as service,
        suppress(KeyboardInterrupt),
    ):
        # The library's warnings quote users' text, and reach them in the answers.
        logging.getLogger("creole_mt").setLevel(logging.ERROR)
        logging.getLogger("creole_mt.server").setLevel(logging.INFO)
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        print(f"Open http://{shown}:{listener.getsockname()[1]} in a browser. Ctrl-C stops the server.")
        print(f"What users save is kept in {service.store.folder}.", flush=True)
        create_server(service, [host, *(allow_host or ())]).run([listener])


def _default_workers(models: list[str], device: str | None) -> int:
    """A small model spends much of its time in Python, so two processes do twice what two threads can."""
    import torch

    from creole_mt.backends.device import choose_device
    from creole_mt.interop.checkpoints import weight_files
    from creole_mt.interop.hub import find_model

    size = sum(path.stat().st_size for name in models for path in weight_files(find_model(name)))
    on_two_cores = choose_device(device).type == "cpu" and torch.get_num_threads() > 1
    return 2 if on_two_cores and 0 < size < _SMALL_MODELS_BYTES else 1
