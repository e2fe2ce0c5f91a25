"""The numbers in the samples that were wrong. Every other number must stay as it is."""

import re

# The rows that a submit must run again, by sample and sweep file.
WRONG_ROWS = {
    ("linear-time", "linear-time.yaml"): lambda row: row["learner"] == "abtd",
    ("tables-and-logs", "lake.yaml"): lambda row: True,
    ("tables-and-logs", "log.yaml"): lambda row: True,
    ("outdated", "abtd.yaml"): lambda row: (row["env"], row["label"]) == ("four-rooms", "high"),
    ("outdated", "area.yaml"): lambda row: True,
    ("outdated", "simulator.yaml"): lambda row: True,
    ("outdated", "time-limit.yaml"): lambda row: True,
}
# These were right, but the store alone cannot show it.
UNCONFIRMED = {("outdated", "no-time-limit.yaml")}


def was_wrong(sample, file, row):
    return WRONG_ROWS.get((sample.folder.name, file), lambda row: False)(row)


def is_in_doubt(sample, file, row):
    return was_wrong(sample, file, row) or (sample.folder.name, file) in UNCONFIRMED


def is_area(column):
    return bool(re.search("_area(_stderr)?$", column))


def had_wrong_areas(sample, file):
    """Format 2 took them from the checkpoints."""
    return sample.format == 2 and (sample.folder.name, file) != ("outdated", "every-step.yaml")


def had_tuning_zero_score(sample, file):
    """It is now that of the rows which score `holdout`."""
    return (sample.folder.name, file) == ("tables-and-logs", "log.yaml")


def right_part(sample, file, row):
    """The columns of a right row that a submit must give again."""
    wrong = {name for name in row if is_area(name) and had_wrong_areas(sample, file)}
    if sample.format == 2 and row.get("env") == "four-rooms" and row.get("learner") == "abtd":
        wrong.add("xi_max")  # it was Collision's, though ζ was too small for that to matter
    return {name: value for name, value in row.items() if name not in wrong}
