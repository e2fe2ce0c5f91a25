"""Submitting a sweep's driver as a Ray job."""

import secrets
import shlex
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from gtdsweep.cluster.parcel import write_parcel
from gtdsweep.cluster.tools import RAY, cause, run_tool
from gtdsweep.cluster.tracking_uri import uri_for_head
from gtdsweep.core.exceptions import InputError, RunError
from gtdsweep.core.notices import notify
from gtdsweep.run.executors.addresses import check_dashboard, explain
from gtdsweep.run.settings import Settings
from gtdsweep.sweep.model import Sweep
from gtdsweep.sweep.registry import Registry

_FORWARDED_DASHBOARD = "http://127.0.0.1:8265"  # where `ray dashboard` puts it
_PARCEL = "sweep.parcel"
_LARGEST_PARCEL_MB = 100  # that Ray's job server accepts


def submit_detached(sweep: Sweep, settings: Settings, registry: Registry | None = None) -> str:
    """Start the sweep on the cluster whose dashboard is at `settings.address`, and return the job's id."""
    settings = replace(settings, tracking_uri=uri_for_head(settings))
    address = settings.address or _FORWARDED_DASHBOARD
    check_dashboard(address)
    with TemporaryDirectory() as folder:
        parcel = Path(folder, _PARCEL)
        write_parcel(parcel, sweep, registry or Registry(sweep.metrics), settings)
        if parcel.stat().st_size > _LARGEST_PARCEL_MB * 1e6:
            raise InputError(
                f"This sweep's own problems exceed the {_LARGEST_PARCEL_MB} MB that a job can carry. "
                "Split the sweep, or run it with --address and without --detach."
            )
        job = _submit(address, folder)
    target = f"--address {shlex.quote(address)} {job}"
    notify(
        f"{sweep.name} is submitted to the cluster, and no longer needs this machine.\n"
        f"  Follow it:  ray job logs --follow {target}\n"
        f"  Stop it:    ray job stop {target}\n"
        f"  Fetch it:   gtdsweep fetch {shlex.quote(sweep.name)} --from cluster.yaml"
    )
    return job


def _submit(address: str, folder: str) -> str:
    job = f"gtdsweep-{secrets.token_hex(4)}"
    arguments = ["job", "submit", "--no-wait", "--submission-id", job, "--working-dir", folder]
    entrypoint = ["python", "-m", "gtdsweep", "run-parcel", _PARCEL]
    # Ray lets an exported RAY_ADDRESS override its --address, and this override both.
    done = run_tool([*RAY, *arguments, "--", *entrypoint], RAY_API_SERVER_ADDRESS=address)
    if done.returncode:
        raise RunError(explain(address, cause(done)))
    return job
