"""The errors of flows, which Prefect logs without a traceback."""

import logging

from medts.errors import MedtsError


class FlowError(MedtsError):
    """A flow run cannot start or continue."""


class CommandError(FlowError):
    """A command ended with an exit code other than 0."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


def _remove_traceback(record: logging.LogRecord) -> bool:
    """Reduce a `record` of a `MedtsError` to the error's message. Always return True, to keep the record."""
    if record.exc_info and isinstance(error := record.exc_info[1], MedtsError):
        record.msg, record.args, record.exc_info = str(error), (), None
    return True


for _name in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_name).addFilter(_remove_traceback)
