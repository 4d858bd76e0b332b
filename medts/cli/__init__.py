"""The `medts` command: arguments, printing and exit codes. Each command imports its work when it runs."""

import io
import sys

from cyclopts import App

from medts.cli.audit import audit
from medts.cli.classify import classify
from medts.cli.delineate import delineate
from medts.cli.export import export
from medts.cli.init import init
from medts.cli.inspect import inspect
from medts.cli.models import models
from medts.cli.release import release
from medts.console import handle_command_errors, reduce_garbage_collection

app = App(name="medts", help="EEG and ECG from raw files to trained, evaluated and versioned models.")
for function in (init, inspect, delineate, classify, release, models, export, audit):
    app.command(function)


def main() -> None:
    reduce_garbage_collection()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As for stderr, in a locale that lacks a character.
    with handle_command_errors():
        app()
