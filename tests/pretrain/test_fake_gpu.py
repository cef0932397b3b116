"""Pretraining's batches, model and losses on a GPU's branches."""

import contextlib
import dataclasses

import pytest
import torch

from depmask.modeling.attention import FlashLayout
from depmask.modeling.packing import Buckets
from depmask.pretrain.data.loader import Loader
from depmask.pretrain.job import build_model, open_corpus
from depmask.pretrain.settings import PretrainSettings
from tests.fake_gpu import CUDA, META, Slip, fake_gpu, meta_gpu
from tests.gpu_stand_ins import H100, T4
from tests.pretrain.toy import mean_losses
from tests.tiny_encoders import save_tiny_encoder

LAYERS = 2


@pytest.fixture
def on(short_run):
    """The model and a batch from the loader, on a device."""

    def build(device, **changes):
        settings = PretrainSettings(**short_run | {"output": "unused", "batch_size": 4, "dropout": 0.1} | changes)
        reader = open_corpus(settings)
        model = build_model(settings, reader)
        [[batch]] = Loader(reader, model.batcher, range(1)).batches(1, 0, device)
        return model, batch

    return build


def tensors_in(record):
    if dataclasses.is_dataclass(record):
        record = vars(record)
    if isinstance(record, dict | list | tuple):
        values = record.values() if isinstance(record, dict) else record
        return [tensor for value in values for tensor in tensors_in(value)]
    return [record] if torch.is_tensor(record) else []


def test_every_tensor_of_a_batch_is_pinned_and_copied_in_the_background(on):
    with fake_gpu() as calls:
        _, batch = on(CUDA)
    assert {tensor.device for tensor in tensors_in(batch)} == {CUDA}
    assert calls["copy in the background"] == len(tensors_in(batch))
    assert not calls["copy that the host waits for"]


@pytest.mark.parametrize(
    ("gpu", "precision", "changes", "flash_calls"),
    [
        (H100, "autocast", {}, LAYERS),
        (H100, "bf16 weights", {"scorer": "biaffine", "connection_loss": "sigmoid"}, LAYERS),
        (H100, "autocast", {"objective": "extraction"}, LAYERS),
        (H100, "bf16 weights", {"objective": "extraction"}, LAYERS),
        (H100, "fp32", {}, 0),
        (T4, "autocast", {"scorer": "biaffine"}, 0),
        (T4, "bf16 weights", {}, 0),
    ],
)
def test_losses_and_counts_are_fp32_and_the_host_never_waits(on, gpu, precision, changes, flash_calls):
    """Without ZeRO, bf16 is autocast; with it, the weights are bf16."""
    with fake_gpu(gpu) as calls:
        model, batch = on(CUDA, **changes)
        model.to(torch.bfloat16 if precision == "bf16 weights" else torch.float32).to(CUDA)
        calls.clear()
        with torch.autocast("cuda", torch.bfloat16) if precision == "autocast" else contextlib.nullcontext():
            sums = model(batch, tally=True)
    assert {each.device for each in sums.values()} == {CUDA}
    assert {sums[name].dtype for name in batch.terms} == {torch.float32}
    assert calls["_flash_attention_forward"] == flash_calls
    assert not calls["copy that the host waits for"]


@pytest.mark.slow
@pytest.mark.parametrize(("architecture", "flash_calls"), [("modernbert", LAYERS), ("roberta", LAYERS), ("xlnet", 0)])
def test_other_encoders_run_under_cudas_autocast(on, architecture, flash_calls, tmp_path):
    folder = save_tiny_encoder(architecture, tmp_path)
    with fake_gpu() as calls, torch.autocast("cuda", torch.bfloat16):
        model, batch = on(CUDA, encoder=str(folder), max_order=1)
        assert mean_losses(model.to(CUDA), batch).device == CUDA
    assert calls["_flash_attention_forward"] == flash_calls


@pytest.mark.parametrize("objective", ["dependencies", "extraction"])
@pytest.mark.parametrize(("dtype", "flash_calls"), [(torch.bfloat16, LAYERS), (torch.float32, 0)])
def test_the_backward_pass_stays_on_the_device(on, dtype, flash_calls, objective):
    model, batch = on(META, objective=objective, freeze_embeddings=False)
    model.to(META, dtype).encoder.checkpoint_activations()
    with meta_gpu() as calls:
        mean_losses(model, batch).sum().backward()
    gradients = [parameter.grad for name, parameter in model.named_parameters() if "pooler" not in name]
    assert {(each.device, each.dtype) for each in gradients} == {(META, dtype)}
    assert calls["_flash_attention_backward"] == flash_calls


def buckets_stay_on_the_host(monkeypatch):
    monkeypatch.setattr(Buckets, "to", lambda buckets, device: buckets)


def the_longest_sentence_is_read_back(monkeypatch):
    monkeypatch.setattr(FlashLayout, "longest", property(lambda layout: layout.boundaries.diff().max().item()))


def queries_stay_in_fp32(monkeypatch):
    flash = torch.ops.aten._flash_attention_forward

    def attend(query, *others, **options):
        return flash(query.float(), *others, **options)

    monkeypatch.setattr(torch.ops.aten, "_flash_attention_forward", attend)


@pytest.mark.parametrize(
    ("plant", "message"),
    [
        (buckets_stay_on_the_host, "two devices"),
        (the_longest_sentence_is_read_back, "host wait"),
        (queries_stay_in_fp32, "two types"),
    ],
)
def test_a_planted_slip_is_caught(on, plant, message, monkeypatch):
    plant(monkeypatch)
    with fake_gpu(), torch.autocast("cuda", torch.bfloat16):
        model, batch = on(CUDA)
        with pytest.raises(Slip, match=message):
            model.to(CUDA)(batch)
