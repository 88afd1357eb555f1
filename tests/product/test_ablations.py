import json
from itertools import pairwise
from pathlib import Path
from subprocess import CompletedProcess

import pytest

from benchmarks import ablations
from rs_jax.schema import load_config


@pytest.mark.parametrize("task", ablations.ABLATIONS)
def test_each_row_changes_one_setting_and_the_last_is_the_shipped_recipe(task):
    ablation = ablations.ABLATIONS[task]
    configs = [load_config(ablation.config, overrides) for overrides in ablation.rows.values()]
    assert configs[-1] == load_config(ablation.config)
    for before, after in pairwise(vars(config.model) for config in configs):
        assert sum(before[name] != after[name] for name in before) == 1


def test_the_table_has_each_runs_last_scores_and_finished_runs_are_kept(
    tmp_path, monkeypatch, capsys
):
    trained = []

    def train(command, **_):
        config = load_config(command[3], command[7:])
        trained.append((config.train.steps, config.train.seed, config.data.root))
        lines = [{"loss": 1}, {"mAP": len(trained) / 10, "all-point mAP": config.model.sea}]
        (folder := Path(command[5])).mkdir()
        (folder / "metrics.jsonl").write_text("\n".join(map(json.dumps, lines)))
        return CompletedProcess(command, 0)

    monkeypatch.setattr(ablations.subprocess, "run", train)
    for _ in range(2):
        ablations.main("detection", Path("my ships"), tmp_path, steps=7)
        table = capsys.readouterr().out.splitlines()
        assert table[2] == "| S2ANet | 0 | 0.100 | 0.000 | 0 |"
        assert table[-1] == "| +SEA | 1 | 0.500 | 1.000 | 0 |"
    assert trained == [(7, 0, "my ships")] * 4 + [(7, 1, "my ships")]
