"""Records what ansible-core gives for each template in recorded/*.txt.

Run it with the Python of an ansible-core 2.20 that also has passlib, bcrypt, netaddr,
jmespath and the collections community.general and ansible.utils:

    python record.py recorded/*.txt

A case is one line, in which ⏎ stands for a newline. "when: " makes it a condition and
"file: " a template file. The line after it is the recording, and is rewritten.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

# Ansible makes its home folder, so that must be no path that a case asks about.
home = tempfile.TemporaryDirectory()
os.environ.update(TZ="UTC", ANSIBLE_DEPRECATION_WARNINGS="false", ANSIBLE_HOME=home.name)
time.tzset()

from ansible.errors import AnsibleUndefinedVariable, AnsibleValueOmittedError
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import init_plugin_loader
from ansible.template import Templar, trust_as_template

HERE = Path(__file__).resolve().parent
RESULT = "  => "


def evaluate(case: str) -> object:
    loader = DataLoader()
    loader.set_basedir(str(HERE / "templates"))
    variables = loader.load_from_file(str(HERE / "vars.yaml"), trusted_as_template=True)
    templar = Templar(loader=loader, variables=variables)
    text = case.replace("⏎", "\n")
    if text.startswith("when: "):
        return templar.evaluate_conditional(trust_as_template(text.removeprefix("when: ")))
    if text.startswith("file: "):
        result = templar.template(trust_as_template(text.removeprefix("file: ")), escape_backslashes=False)
        return "" if result is None else str(result)
    return templar.template(trust_as_template(text))


def outcome(case: str) -> str:
    try:
        return json.dumps(evaluate(case), separators=(",", ":"), ensure_ascii=True)
    except AnsibleUndefinedVariable:
        return "undefined"
    except AnsibleValueOmittedError:
        return "omit"
    except Exception:
        return "error"


def record(path: Path) -> None:
    lines: list[str] = []
    for line in path.read_text().split("\n"):
        if line and not line.startswith(RESULT):
            lines += [line, RESULT + outcome(line)]
    path.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    init_plugin_loader()
    for name in sys.argv[1:]:
        record(Path(name))
