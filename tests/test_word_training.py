import copy
import io
from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch
from helpers import arc, format_1_file, iou_score, write_words

from textdet_torch import TextDetError
from textdet_torch.data.sample import Sample
from textdet_torch.data.synthetic.pages import PageGenerator
from textdet_torch.data.synthetic.scenes import SceneGenerator
from textdet_torch.geometry import boxes, outlines, warping
from textdet_torch.geometry.candidates import Candidates
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.threshold import choose_threshold
from textdet_torch.models.words import recipe
from textdet_torch.models.words.crops import Cropping, WordCrops
from textdet_torch.models.words.decoding import decode
from textdet_torch.models.words.echo import Echo
from textdet_torch.models.words.head import CORE, FINER, LOGITS
from textdet_torch.models.words.initialisation import widened
from textdet_torch.models.words.mistakes import Critic
from textdet_torch.models.words.muon import Muon
from textdet_torch.models.words.normalisation import add_batch_norm, folded
from textdet_torch.models.words.recipe import WordRecipe
from textdet_torch.models.words.scanning import Sightings
from textdet_torch.models.words.settings import Architecture, Decoding, Heights, WordSettings
from textdet_torch.models.words.sources import Stream
from textdet_torch.models.words.targets import Runs, word_targets
from textdet_torch.models.words.trainer import WordTrainer

SMALL = Architecture((8, 8), (8, 8, 8), (2, 0, 0), (0, 0))
RECIPE = WordRecipe(8, 6, 4, 0.002, 0.1, workers=0, crop=(96, 64), architecture=SMALL)


@pytest.fixture
def run(small_run, tmp_path):
    return replace(
        small_run,
        train=small_run.train[:6],
        validation=small_run.validation[:1],
        resume_folder=tmp_path,
    )


def decoded_targets(words, sizes):
    """What a network that knew the answer would find."""
    targets = word_targets(
        [Runs.of(Sample("", b"", words, sizes=np.array(sizes)))], (400, 400), Heights()
    )[0][0]
    targets[..., :LOGITS] = 20 * targets[..., :LOGITS] - 10
    rows, columns = (targets[..., CORE] > 0).nonzero()
    places = np.column_stack([0 * rows, 0 * rows, rows, columns, 0 * rows])
    settings = WordSettings(decoding=Decoding(padding=0))
    cells = Sightings(torch.tensor(targets[rows, columns]), torch.tensor(places)).to_cells(
        settings, 100
    )
    return decode(cells, settings).outlines.numpy()


@pytest.mark.parametrize("seed", range(24))
def test_decoding_the_targets_gives_a_word_back_at_any_angle(seed):
    rng = np.random.default_rng(seed)
    size, length = rng.uniform(7, 35), rng.uniform(8, 250)
    sides = (
        [[size, max(length, 2 * size)]] if seed % 4 == 0 else [[length, size]]
    )  # Stacked, or not.
    word = outlines.from_frames(
        rng.uniform(190, 210, (1, 2)), np.array(sides), rng.uniform(-np.pi, np.pi, 1)
    )
    np.testing.assert_allclose(outlines.corners(decoded_targets(word, [size])), word, atol=1.5)


@pytest.mark.parametrize("turn", [0.8, 1.6, 2.4, 3.0])
@pytest.mark.parametrize("angle", [0, 2])
def test_decoding_the_targets_follows_a_curve(turn, angle):
    matrix = (
        warping.translation(200, 200) @ warping.rotation(angle) @ warping.translation(-200, -200)
    )
    word = warping.transform(arc(turn=turn, pairs=12), matrix)
    (found,) = decoded_targets(word[None], [24])
    one, other = shapely.Polygon(word), shapely.Polygon(found)
    assert one.intersection(other).area / one.union(other).area > 0.75
    assert np.hypot(*(found[0] - word[0])) < 9


def test_words_that_nearly_touch_stay_apart():
    grid = [[x, y, x + 21, y + 8] for y in range(20, 90, 10) for x in range(20, 200, 23)]
    found = decoded_targets(boxes.to_outlines(grid), [8] * len(grid))
    assert iou_score(np.array(grid), boxes.to_boxes(found)).f == 1


def test_small_text_asks_for_a_closer_look_and_dont_cares_cost_nothing():
    sample = Sample(
        "", b"", boxes.to_outlines([8, 8, 40, 12]), ignored=boxes.to_outlines([8, 40, 56, 56])
    )
    (targets,), (weights,), _ = word_targets([Runs.of(sample)], (64, 64), Heights())
    assert targets[2, 3:9, FINER].all()
    assert not targets[..., CORE].any()
    assert not weights[10:14, 2:14].any()


@pytest.mark.parametrize("kind", ["plain", "varied", "screen", "page"])
def test_generated_images_are_seeded_and_their_outlines_hold_the_text(detector, kind):
    render = getattr(SceneGenerator() if kind in ("plain", "varied") else PageGenerator(), kind)
    assert render(7).source == render(7).source != render(8).source
    scores = []
    for sample in map(render, range(8)):
        words, characters = boxes.to_boxes(sample.words), boxes.to_boxes(sample.characters)
        assert (
            boxes.intersections(characters, words).max(axis=1) > 0.8 * boxes.areas(characters)
        ).mean() > 0.99
        scores.append(iou_score(words, detector.detect(sample.source).boxes).f)
    assert np.mean(scores) > 0.75


def test_each_worker_renders_scenes_of_its_own(small_run, monkeypatch):
    seeds, lanes = [], []
    monkeypatch.setattr(
        "textdet_torch.models.words.crops.Stream",
        lambda _, seed, critic: Stream(
            lambda *key: seeds.append(key) or small_run.train[0], seed, critic
        ),
    )
    for lane in range(2):
        crops = WordCrops(small_run.train[:1], None, Cropping((64, 64), 8, 1.0, 0, Heights(), 2, 0))
        assert len([crops[step] for step in range(lane, 6, 2)]) == 3
        lanes.append(set(seeds))
        seeds.clear()
    assert lanes[0].isdisjoint(lanes[1])


@pytest.mark.parametrize("shape", [(8, 6, 3, 3), (12, 5, 1, 1)])
def test_muon_takes_the_steps_of_pytorchs_own(shape):
    generator = torch.Generator().manual_seed(0)
    start, *gradients = torch.randn(4, *shape, generator=generator)
    kernel, matrix = start.clone(memory_format=torch.channels_last), start.flatten(1).clone()
    ours = Muon([kernel], 0.5, torch.float32)
    ours.param_groups[0]["lr"] = 0.1
    theirs = torch.optim.Muon([matrix], 0.1, 0.5, ns_steps=4, adjust_lr_fn="match_rms_adamw")
    for gradient in gradients:
        kernel.grad, matrix.grad = gradient, gradient.flatten(1)
        ours.step()
        theirs.step()
    torch.testing.assert_close(kernel.flatten(1), matrix, atol=0.004, rtol=0)  # Theirs is bfloat16.


def test_batch_norm_goes_in_and_folds_away_without_changing_an_output(detector, scenes):
    network, batches = (
        copy.deepcopy(detector.checkpoint.network),
        [torch.tensor(scenes.test[0].read()[None])],
    )
    pixels = batches[0].permute(0, 3, 1, 2)
    expected = network(pixels)
    add_batch_norm(network, batches)
    for form in (network, folded(network, batches)):
        torch.testing.assert_close(form(pixels), expected, atol=0.05, rtol=0)


def interrupted(run, monkeypatch):
    learn, steps = WordTrainer.learn, []

    def interrupt_once(trainer, *batch):
        steps.append(trainer.step)
        if len(steps) == 4:
            raise KeyboardInterrupt
        return learn(trainer, *batch)

    monkeypatch.setattr(recipe, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(WordTrainer, "learn", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        RECIPE.train(run)
    return steps


@pytest.mark.parametrize("fine_tune", [False, True])
def test_an_interrupted_run_ends_with_the_same_model(run, monkeypatch, fine_tune):
    run = replace(run, initial=Checkpoint.load("pretrained") if fine_tune else None)
    expected, steps = (
        Checkpoint("words", RECIPE.train(run)).fingerprint,
        interrupted(run, monkeypatch),
    )
    assert Checkpoint("words", RECIPE.train(run)).fingerprint == expected
    assert steps == [0, 1, 2, 3, 3, 4, 5]
    assert list(run.resume_folder.iterdir()) == []


def test_a_damaged_state_is_named(run, monkeypatch):
    interrupted(run, monkeypatch)
    (state,) = run.resume_folder.iterdir()
    whole = state.read_bytes()
    for damaged in (whole[:-9], whole[:-1] + bytes([whole[-1] ^ 1]), b""):
        state.write_bytes(damaged)
        with pytest.raises(TextDetError, match=f"{state.name} is damaged"):
            RECIPE.train(run)


def test_fine_tuning_that_goes_wrong_returns_the_model_it_was_given(run):
    tuned = replace(RECIPE, learning_rate=3.0, steps=1).train(
        replace(run, initial=Checkpoint.load("pretrained"))
    )
    assert Checkpoint("words", tuned).fingerprint == Checkpoint.load("pretrained").fingerprint


def test_start_share_blends_the_trained_weights_with_the_starting_ones(run):
    initial = Checkpoint("words", RECIPE.train(run))
    recipe = replace(RECIPE, steps=2, learning_rate=0.02, keep="last")
    trained, blended = (
        replace(recipe, start_share=share).train(replace(run, initial=initial)).output.weight
        for share in (0, 0.25)
    )
    start = initial.network.output.weight
    assert (trained - start).abs().mean() > 0.005
    torch.testing.assert_close(blended, 0.75 * trained + 0.25 * start, atol=5e-4, rtol=0)


def test_a_run_that_diverges_with_no_model_to_keep_says_so(run):
    recipe = replace(RECIPE, learning_rate=3.0, steps=1, keep="last")
    with pytest.raises(TextDetError, match="diverged"):
        recipe.train(replace(run, initial=Checkpoint.load("pretrained")))


def test_a_model_of_format_1_can_be_fine_tuned(run, tmp_path, sign):
    from textdet_torch import TextDetector

    initial = Checkpoint.load(format_1_file("words", tmp_path))
    tuned = replace(RECIPE, learning_rate=1e-4, keep="last").train(replace(run, initial=initial))
    assert not torch.equal(tuned.output.weight, initial.network.output.weight)
    Checkpoint("words", tuned).save(tmp_path / "tuned")
    assert (
        iou_score(
            sign[1], TextDetector.load(tmp_path / "tuned").detect(sign[0], threshold=0.8).boxes
        ).f
        == 1
    )


def test_only_trained_filters_move(run):
    random, frozen, trained = (
        replace(RECIPE, filters=filters, steps=steps).train(run).encoder.dictionary
        for filters, steps in (("random", 1), ("random", 2), ("trained", 2))
    )
    assert torch.equal(random, frozen)
    assert not torch.equal(random, trained)


def test_the_threshold_separates_true_from_false(scenes):
    sample = scenes.test[0]
    found = Candidates(
        np.vstack([sample.words, sample.words + 5000]), np.repeat([0.8, 0.6], len(sample.words))
    )
    point = choose_threshold([sample], [found])
    assert 0.6 < point.threshold <= 0.8
    assert point.f_iou == 1


def test_a_critic_finds_missed_and_false_words_and_crops_dwell_on_them(detector, sign):
    # The labels leave out the last word, and put one on blank ground.
    labelled = boxes.to_outlines(np.vstack([sign[1][:4], [400, 225, 500, 250]]))
    critic = Critic(detector.checkpoint.network)
    wrong = critic.mistakes(np.array(sign[0]), Runs.of(Sample("sign", b"", labelled)))
    expected = np.array([[400, 225, 500, 250], sign[1][4], sign[1][4]])  # False words count twice.
    assert iou_score(expected, boxes.to_boxes(wrong.outlines)).f == 1

    page, truth = write_words((2000, 2000), [("Known", 100, 100, 30), ("Unknown", 1700, 1800, 30)])
    page.save(file := io.BytesIO(), "PNG")
    samples = [Sample("page", file.getvalue(), boxes.to_outlines(truth[:1]))]
    for mined_share, has_cores in ((0, True), (1, False)):
        cropping = Cropping((96, 64), 24, 0, 0, Heights(), 1, 0, mined_share)
        pixels, targets, *_ = WordCrops(samples, None, cropping, critic)[0]
        assert (pixels.std(axis=(1, 2)).max(axis=1) > 8).mean() > 0.4
        assert targets[..., CORE].any() == has_cores


def test_a_widened_network_gives_the_same_outputs(detector, scenes):
    network, pixels = detector.checkpoint.network, torch.tensor(scenes.test[0].read()[None, :96])
    widths = tuple(width + 16 for width in network.settings.architecture.widths)
    wider = widened(network, widths, 0)
    assert wider.enter[2].weight[-16:].abs().sum((1, 2, 3)).all()
    outputs = [each(pixels.permute(0, 3, 1, 2)) for each in (wider, network)]
    torch.testing.assert_close(*outputs, atol=1e-3, rtol=0)
    with pytest.raises(TextDetError, match="cannot shrink"):
        widened(network, (8, 8, 8), 0)


def test_an_echo_repeats_recent_parts_whole(monkeypatch):
    monkeypatch.setattr("textdet_torch.models.words.echo._CPU_BYTES", 10 * 32)
    echo, shown = Echo(4, 0, torch.device("cpu")), []
    for step in range(300):
        pixels, targets = echo([torch.tensor([step, step]), torch.tensor([-step, -step])])
        assert torch.equal(pixels, -targets)
        assert pixels[0] == pixels.max() == step < pixels.min() + 10
        shown += pixels[::2].tolist()
    assert np.median(np.bincount(shown)) == 4
