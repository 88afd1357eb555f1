"""Against what the authors' code computed."""

import argparse

import jax
import numpy as np
import pytest

import rs_jax
from tacmt_jax import grounding_loss
from tacmt_jax.cross_modal import CrossModalEncoder
from tests.core.torch_files import write_checkpoint
from tests.parity import assert_close, draw, drawn_weights, vectors

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tacmt")
    weights = drawn_weights(shared / "parity/tacmt/tacmt_r50.weights.json")
    norms = [key.removesuffix("running_mean") for key in weights if key.endswith("running_mean")]
    weights |= {f"{norm}num_batches_tracked": np.array(9) for norm in norms}
    rest = {"epoch": 89, "args": argparse.Namespace(lr=1e-4), "optimizer": {"state": {}}}
    write_checkpoint(folder / "peer.pth", {"model": weights, **rest})
    return rs_jax.load(rs_jax.convert(folder / "peer.pth", folder / "run"))


def probes(level):
    step = level.shape[0] // 4
    return level[1::step, 2::step]


def test_every_stage_matches(model, shared):
    peer = vectors(shared, "tacmt/tacmt_r50")
    tokens = model.text.tokenize(list(peer["phrases"]), model.config.model)
    np.testing.assert_array_equal(tokens, peer["token_ids"])
    np.testing.assert_array_equal(tokens != 0, peer["token_mask"])

    def wanted(module, _):
        return module.name in ("backbone", "fusion", "word_proj")

    # The model makes only the tokens that its decoder reads, so whole maps are made here.
    enhance = jax.jit(CrossModalEncoder(model.config.model).apply)
    apply = jax.jit(lambda *inputs: model.module.apply(*inputs, capture_intermediates=wanted))
    for i in range(3):
        image = draw(f"image{i}", (16, 16, 3), 0, 1.5).repeat(32, 0).repeat(32, 1)
        image += draw(f"noise{i}", (512, 512, 3), 0, 0.5)
        outputs, state = apply(model.variables, image[None], tokens[None, i : i + 1])
        seen = {name: part["__call__"][0] for name, part in state["intermediates"].items()}

        assert_close(seen["word_proj"][0, 0], peer["words"][i], 1e-5)
        for level in range(3):
            backbone = probes(seen["backbone"][level + 1][0])[..., :64]
            assert_close(backbone, peer[f"backbone{level}"][i], 5e-5)
            assert_close(probes(seen["fusion"][level][0]), peer[f"fusion{level}"][i], 2e-4)
            weights = {"params": model.variables["params"][f"cross_modal{level}"]}
            inputs = seen["fusion"][level], seen["word_proj"], tokens[None, i : i + 1] != 0
            enhanced = probes(enhance(weights, *inputs)[0, 0])
            assert_close(enhanced, peer[f"cross_modal{level}"][i], 3e-4)
        assert outputs.selection.token[0, 0] == peer["selected"][i]
        assert_close(outputs.selection.query[0, 0], peer["query"][i], 5e-5)
        assert_close(outputs.selection.box[0, 0], peer["initial_box"][i], 1e-5)
        assert_close(outputs.boxes[0, 0], peer["boxes"][i], 1e-5)
        terms = grounding_loss(outputs.boxes, peer["target"][i][None, None], np.ones((1, 1), bool))
        assert_close(sum(terms.values()), peer["loss"][i], 1e-5)


def test_parameter_count_is_the_authors(model):
    flat = jax.tree_util.tree_leaves_with_path(model.variables["params"])
    frozen = sum(x.size for path, x in flat if path[0].key == "backbone" and path[-2].key == "norm")
    pooler = 768 * 768 + 768
    assert sum(x.size for _, x in flat) - frozen + pooler == 159_887_871
