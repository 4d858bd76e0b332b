"""`medts audit`."""

import json
from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from medts.console import escape_unprintable
from medts.errors import ConfigError

if TYPE_CHECKING:
    from medts.registry.audit import Audit, HashCheck


def audit(
    ref: str | None = None,
    /,
    *,
    subject: str | None = None,
    all_releases: Annotated[bool, Parameter(name="--all", negative=())] = False,
    as_json: Annotated[bool, Parameter(name="--json", negative=())] = False,
) -> None:
    """Verify a model's lineage, and print a subject's role in it. Exits with 1 if a file is changed or missing.

    Parameters
    ----------
    ref
        A bundle's directory, `name@v1.2.0` or `name#prod`.
    subject
        Print this subject's role in the model. Without a model, list every release that used the subject.
    all_releases
        Verify every release, and its copy on the DVC remote.
    as_json
        Print the result as JSON.
    """
    from medts.registry.audit import audit_all_releases, audit_model, audit_subject
    from medts.registry.refs import open_catalogue

    if ref is not None and not all_releases:
        audits = [audit_model(ref, subject)]
        json_output, lines = _serialise_audit(audits[0]), _format_audit(audits[0])
    elif subject is not None and not all_releases:
        audits = audit_subject(open_catalogue(), subject)
        json_output, lines = _serialise_subject_roles(subject, audits), _format_subject_roles(subject, audits)
    elif all_releases and ref is None and subject is None:
        audits = audit_all_releases(open_catalogue())
        json_output = {
            "ok": not any(result.failed_checks for result in audits),
            "releases": [_serialise_audit(result) for result in audits],
        }
        lines = [line for result in audits for line in _format_summary(result)] or ["There is no release to verify."]
    else:
        raise ConfigError("expected a model, --subject ID, both of them, or --all alone.")
    print(json.dumps(json_output, indent=2) if as_json else "\n".join(map(escape_unprintable, lines)))
    if any(result.failed_checks for result in audits):
        raise SystemExit(1)


def _serialise_audit(result: Audit) -> dict[str, object]:
    role_fields = asdict(result.role) if result.role else {}
    steps = [asdict(step) for step in result.steps]
    return {"ref": result.ref, "ok": not result.failed_checks, **role_fields, "chain": steps}


def _serialise_subject_roles(subject: str, audits: list[Audit]) -> dict[str, object]:
    """Return the JSON output for `subject`: the releases that used it, and a count of its other roles."""
    role_by_ref = {result.ref: result.role for result in audits if result.role}
    unverified_refs = [result.ref for result in audits if result.failed_checks]
    return {
        "subject": subject,
        "ok": not unverified_refs,
        "releases": [{"ref": ref, "role": role.role} for ref, role in role_by_ref.items() if role.is_used],
        "others": Counter(role.role for role in role_by_ref.values() if not role.is_used),
        "unverified": unverified_refs,
    }


def _format_audit(result: Audit) -> list[str]:
    """Return the output lines for `result`: each lineage step, the summary and the subject's role."""
    lines = []
    for step in result.steps:
        details = [*(f"{key}: {value}" for key, value in step.facts.items()), *map(_format_check, step.checks)]
        lines += [f"{step.name:12}{step.summary}", *(f"{'':12}{line}" for line in details)]
    lines += ["", *_format_summary(result)]
    if role := result.role:
        lines.append(f"Subject {role.subject}: {role.role} ({role.detail})")
    return lines


def _format_subject_roles(subject: str, audits: list[Audit]) -> list[str]:
    """Return the output lines for `subject`: the releases that used it, its other roles, and the failed audits."""
    role_by_ref = {result.ref: result.role for result in audits if result.role}
    lines = [f"{ref}  {role.role}" for ref, role in role_by_ref.items() if role.is_used]
    role_counts = Counter(f"{role.role} ({role.detail})" for role in role_by_ref.values() if not role.is_used)
    lines += [f"Subject {subject}, in {count} of {len(audits)} releases: {role}" for role, count in role_counts.items()]
    for result in audits:
        if result.failed_checks:
            lines += _format_summary(result)
    return lines or [f"Subject {subject}: unknown (there is no release)"]


def _format_summary(result: Audit) -> list[str]:
    """Return a line with the number of checks per status in `result`, and a line for each failed check."""
    status_counts = Counter(check.status for step in result.steps for check in step.checks)
    summary = ", ".join(f"{count} {status}" for status, count in status_counts.most_common())
    failure_lines = [f"  {_format_check(check)}" for check in result.failed_checks]
    return [f"{result.ref}: {'FAILED' if failure_lines else 'ok'} (hashes: {summary})", *failure_lines]


def _format_check(check: HashCheck) -> str:
    status = check.status.upper() if check.has_failed else check.status
    short_digest = (check.sha256 or "")[:12]
    location = f" ({check.where})" if check.where else ""
    return f"{status:14}{short_digest:14}{check.item}{location}"
