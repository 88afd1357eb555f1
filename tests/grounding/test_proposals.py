import jax
import numpy as np
import pytest
import shapely
from scipy.special import softmax

from rs_core.errors import UserError
from tacmt_jax import TACMTConfig
from tacmt_jax.loss import proposal_loss
from tacmt_jax.proposals import best_supported, proposed_boxes
from tacmt_jax.selection import Selection, token_anchors

SHAPES = [(16, 16), (8, 8), (4, 4)]
ANCHORS = token_anchors(SHAPES)
TARGET = np.float32([0.5, 0.5, 0.05, 0.05])  # midway between four of the finest cells
ON_TARGET = 7 * 16 + 7, 7 * 16 + 8, 8 * 16 + 7, 8 * 16 + 8


def loss(tokens, looks=0.0, box=TARGET):
    """With all the probability shared among `tokens`, beside a padding phrase."""
    scores = np.full((1, 2, len(ANCHORS)), -50, np.float32)
    scores[0, 0, list(tokens)] = 0
    proposals = np.broadcast_to(np.float32(box), (1, *ANCHORS.shape))
    selection = Selection(scores, None, None, None, proposals, np.full_like(scores, looks))
    targets = np.float32([[TARGET, [0, 0, 0, 0]]])
    return proposal_loss(selection, SHAPES, targets, np.array([[True, False]]))


def test_any_token_on_the_object_will_do():
    for tokens in (ON_TARGET[:1], ON_TARGET[2:], ON_TARGET):
        assert loss(tokens) == pytest.approx({"selection": 0, "proposals": 0}, abs=1e-4)


def test_a_wrong_token_a_doubted_object_and_a_poor_box_each_cost():
    assert loss([0, ON_TARGET[0]])["selection"] == pytest.approx(np.log(2), rel=1e-4)
    assert loss(ON_TARGET, looks=-1)["selection"] == pytest.approx(1, rel=1e-4)
    poor = loss(ON_TARGET, box=[0.525, 0.5, 0.05, 0.1])  # half a side across, and twice as tall
    assert poor["proposals"] == pytest.approx(3 * (0.5 + np.log(2)), rel=1e-4)


def test_a_proposal_starts_as_its_anchor_and_moves_by_its_size():
    changes = np.zeros((2, *ANCHORS.shape), np.float32)
    changes[1, :, 0] = 1
    still, moved = np.asarray(proposed_boxes(changes, ANCHORS))
    np.testing.assert_allclose(still, ANCHORS, atol=1e-6)
    np.testing.assert_allclose(moved[:, 0] - still[:, 0], ANCHORS[:, 2], atol=1e-6)


def test_an_object_on_many_tokens_beats_a_speck_on_one():
    boxes = np.float32([[[0.1, 0.1, 0.02, 0.02], *[[0.6, 0.6, 0.3, 0.2]] * 3]])
    chances = np.float32([[[0.4, 0.2, 0.2, 0.2], [0.7, 0.1, 0.1, 0.1]]])
    assert (best_supported(np.log(chances), boxes) > 0).tolist() == [[True, False]]


@pytest.mark.parametrize("seed", range(5))
def test_the_vote_equals_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    scores, boxes = rng.normal(size=(2, 3, 20)), rng.uniform(0.1, 0.5, (2, 20, 4))
    found = jax.jit(best_supported)(scores, boxes)
    for image, phrase in np.ndindex(2, 3):
        shapes = [shapely.box(*(b[:2] - b[2:] / 2), *(b[:2] + b[2:] / 2)) for b in boxes[image]]
        iou = [[(a & b).area / (a | b).area for b in shapes] for a in shapes]
        assert found[image, phrase] == (iou @ softmax(scores[image, phrase])).argmax()


def test_proposals_are_refused_without_the_loss_that_trains_them():
    with pytest.raises(UserError, match="needs selection_loss"):
        TACMTConfig(proposals=True)
