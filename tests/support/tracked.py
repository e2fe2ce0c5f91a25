"""Reading runs back through MLflow's client."""


def runs_of(client, name, condition="", **options):
    experiment, runs, token = client.get_experiment_by_name(name), [], None
    while True:
        page = client.search_runs(
            [experiment.experiment_id], condition, max_results=10_000, page_token=token, **options
        )
        runs += page
        if not (token := page.token):
            return runs


def at_level(runs, level):
    return [run for run in runs if run.data.tags.get("gtdsweep.level") == level]


def winners(runs):
    return {run.data.params["label"]: run for run in runs if "gtdsweep.winner" in run.data.tags}
