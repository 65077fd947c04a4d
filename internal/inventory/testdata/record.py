"""Records what ansible-core makes of the inputs in the readers' tables.

Add {"input": ...} to a table, and run this with the Python that has ansible-core:

    python internal/inventory/testdata/record.py internal/*/testdata/*.recorded.json

A "want" of null means that Ansible refused the input.
"""

import json
import shlex
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from ansible.inventory.data import InventoryData
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.splitter import parse_kv
from ansible.plugins.loader import init_plugin_loader, inventory_loader

HERE = Path(__file__).resolve().parent


def read_yaml(text: str) -> object:
    return DataLoader().load(text)


def read_arguments(text: str) -> object:
    return parse_kv(text)


def read_command(text: str) -> object:
    return parse_kv(text, check_raw=True)


def read_inventory(text: str, plugin: str) -> InventoryData:
    inventory = InventoryData()
    with tempfile.NamedTemporaryFile("w", suffix="." + plugin) as file:
        file.write(text)
        file.flush()
        inventory_loader.get(plugin).parse(inventory, DataLoader(), file.name)
    inventory.reconcile_inventory()
    return inventory


def describe(inventory: InventoryData) -> object:
    for host in inventory.hosts.values():
        del host.vars["inventory_file"], host.vars["inventory_dir"]
    return [inventory.get_groups_dict(), {name: host.vars for name, host in inventory.hosts.items()}]


def read_literal(text: str) -> object:
    return read_inventory(f"[all:vars]\nv={text}\n", "ini").groups["all"].vars["v"]


def match(pattern: str) -> object:
    manager = InventoryManager(DataLoader(), [str(HERE / "patterns.ini")])
    return [host.name for host in manager.get_hosts(pattern)]


READERS: dict[str, Callable[[str], object]] = {
    "documents": read_yaml,
    "arguments": read_arguments,
    "commands": read_command,
    "words": shlex.split,
    "ini": lambda text: describe(read_inventory(text, "ini")),
    "yaml": lambda text: describe(read_inventory(text, "yaml")),
    "literals": read_literal,
    "patterns": match,
}


def record(table: Path) -> None:
    read = READERS[table.name.split(".")[0]]
    rows: list[str] = []
    for row in json.loads(table.read_text()):
        want: str | None
        try:
            want = repr(read(row["input"]))
        except Exception:  # Ansible refuses input with many types of exception.
            want = None
        rows.append(json.dumps({"input": row["input"], "want": want}))
    table.write_text("[\n" + ",\n".join(rows) + "\n]\n")


if __name__ == "__main__":
    init_plugin_loader()
    for name in sys.argv[1:]:
        record(Path(name))
