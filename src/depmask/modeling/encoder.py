"""A Hugging Face encoder that gives one vector a word."""

import contextlib
import copy
import functools
import logging
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import torch
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from safetensors.torch import save
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from depmask import storage
from depmask.errors import UserError, first_line
from depmask.modeling import attention, hugging_face
from depmask.modeling.dropout import use_quick_dropout
from depmask.modeling.hugging_face import BERT_LIKE, PACKABLE, POSITIONS_FOLLOW_PADDING_ID
from depmask.modeling.packing import PackedBatch
from depmask.modeling.tokenization import WordTokenizer

logger = logging.getLogger(__name__)

ENCODER_FOLDER = "encoder"
ENCODER_FILES = [
    f"{ENCODER_FOLDER}/{name}"
    for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
]
_LENGTH_WITHOUT_POSITION_TABLE = 512
_HAS_HEADS = "has_extraction_heads"


class WordEncoder(nn.Module):
    """An encoder with its tokenizer. A word's vector is its first subword's, and the root's is the start token's."""

    def __init__(self, model: Any, hf_tokenizer: Any, published_config: Any) -> None:
        super().__init__()
        use_quick_dropout(model)
        self.model = model
        self.hf_tokenizer = hf_tokenizer
        self._published_config = published_config
        self.has_heads: bool = vars(published_config).pop(_HAS_HEADS, False)
        """Whether it was saved beside pretrained entity and pair heads. Saving it again does not pass that on."""
        self.fingerprints: dict[str, str] = {}
        """A digest of each config and tokenizer file that it was loaded from, by the file's name."""
        config = model.config
        self.hidden_size: int = config.hidden_size
        self.int8_layers: Callable[[Tensor, Tensor], Tensor] | None = None
        self.packs = config.model_type in PACKABLE
        self._first_position = config.pad_token_id + 1 if config.model_type in POSITIONS_FOLLOW_PADDING_ID else 0
        positions = getattr(config, "max_position_embeddings", -1)
        max_length = positions - self._first_position if positions > 0 else _LENGTH_WITHOUT_POSITION_TABLE
        self.tokenizer = WordTokenizer(hf_tokenizer, max_length)
        self.windows = {getattr(module, "sliding_window", None) for module in model.modules()}
        if config.model_type in BERT_LIKE:
            for layer in model.encoder.layer:
                layer.attention.self = attention.FusedSelfAttention(layer.attention.self)
        self._can_end_early = config.model_type in BERT_LIKE and not config.chunk_size_feed_forward
        if self._can_end_early:
            model.encoder.layer[-1].attention.register_forward_hook(_keep_wanted_tokens, with_kwargs=True)

    @property
    def language(self) -> str | None:
        """The language of the corpus that depmask last pretrained it on, which is saved in its config."""
        return getattr(self._published_config, "corpus_language", None)

    @language.setter
    def language(self, language: str) -> None:
        self._published_config.corpus_language = language

    @classmethod
    def load(cls, name: str, *, random_init: bool = False, dropout: float | None = None) -> Self:
        """Load an encoder.

        Args:
            name: a model's name on Hugging Face, its folder, or a `depmask pretrain` output.
            random_init: take only its shape and tokenizer.
            dropout: a rate to replace all of its own.

        Returns:
            The encoder, in fp32 and in training mode.
        """
        with hugging_face.quietly(), _source_of(name) as source:
            try:
                published_config = hugging_face.load_config(source)
                config = _with_dropout(published_config, dropout)
                kernel = attention.PACKED_ATTENTION if config.model_type in PACKABLE else None
                model = hugging_face.load_model(source, config, kernel, random_init=random_init)
                encoder = cls(model, hugging_face.load_tokenizer(source), published_config)
                encoder.fingerprints = hugging_face.fingerprints(source)
            except (OSError, ValueError, SafetensorError, StrictDataclassError) as error:
                raise UserError(f"{name}: cannot load this encoder: {first_line(error)}") from error
        if not encoder.packs:
            logger.info("%s cannot be packed exactly; using length-sorted micro-batches", model.config.model_type)
        return encoder.train()

    def save(self, folder: Path, weights: dict[str, Tensor] | None = None, *, has_heads: bool = False) -> None:
        """Write a folder that `AutoModel` and `AutoTokenizer` load.

        Args:
            folder: where to write.
            weights: tensors to save in place of the model's own.
            has_heads: record that entity and pair heads lie beside it, so that a copy without them can be told.
        """
        # Not save_pretrained, which imports DeepSpeed wherever that is installed.
        tensors = {name: tensor.contiguous() for name, tensor in (weights or self.model.state_dict()).items()}
        storage.write_bytes(str(Path(folder, "model.safetensors")), save(tensors, {"format": "pt"}))
        self.hf_tokenizer.save_pretrained(folder)
        # One run's dropout and precision are no business of the next.
        config = copy.deepcopy(self._published_config)
        config.update({"vocab_size": self.model.config.vocab_size, "architectures": [type(self.model).__name__]})
        config.update({_HAS_HEADS: True} if has_heads else {})
        config.dtype = torch.float32
        config.save_pretrained(folder)

    def require_unedited(self, stored: dict[str, str], name: str) -> None:
        """Refuse to go on with a run whose encoder has been edited since it began.

        Args:
            stored: the `fingerprints` that the run stored.
            name: the encoder, as the user gave it.
        """
        for file, digest in stored.items():
            if self.fingerprints.get(file, digest) != digest:
                raise UserError(
                    f"{name}: its {file} has changed since this run began; put it back, or give another --output"
                )

    def checkpoint_activations(self) -> None:
        """Recompute each layer in the backward pass. transformers' own switch for this passes XLNet over."""

        def contexts() -> tuple[Any, Any]:
            """The second pass runs outside `forward`, and must choose the same kernels."""
            return contextlib.nullcontext(), attention.without_cudnn_attention()

        for layer in self.layers():
            layer.forward = functools.partial(checkpoint, layer.forward, use_reentrant=False, context_fn=contexts)

    def compile_layers(self, **options: Any) -> None:
        """Compile each layer to one graph, in which the number of tokens is a variable. Like layers share theirs.

        Call it before `checkpoint_activations`, so that the recomputed pass is compiled too.
        """
        for layer in self.layers():
            layer.forward = torch.compile(layer.forward, dynamic=True, **options)

    def layers(self) -> nn.ModuleList:
        """Return the transformer layers, bottom first."""
        return next(module for module in self.model.modules() if isinstance(module, nn.ModuleList))

    @attention.without_cudnn_attention()
    def forward(self, batch: PackedBatch) -> Tensor:
        """Encode a batch.

        Args:
            batch: packed sentences, on the model's device.

        Returns:
            [rows, hidden]. Index it with `batch.word_rows` for [sentences, 1 + most words, hidden].
        """
        if not self.packs:
            return self._forward_in_buckets(batch)
        inputs = self._inputs(batch)
        if self.int8_layers:
            return self.int8_layers(self.model.embeddings(**inputs), batch.boundaries).index_select(0, batch.anchors)
        states = self.model(**inputs, layout=self._layout(batch)).last_hidden_state
        return states.squeeze(0).index_select(0, batch.anchors)

    @attention.without_cudnn_attention()
    def rows(self, batch: PackedBatch, wanted: Tensor) -> Tensor:
        """Return `self(batch)[wanted]` at less cost: after the last attention, the other tokens are dropped."""
        if self.int8_layers or not self._can_end_early:
            return self(batch).index_select(0, wanted)
        output = self.model(**self._inputs(batch), layout=self._layout(batch), wanted_tokens=batch.anchors[wanted])
        return output.last_hidden_state.squeeze(0)

    def uses_flash_attention(self) -> bool:
        """Tell whether attention would run in FlashAttention, on the model's device and under the present autocast."""
        config, device = self.model.config, self.model.device
        autocasts = device.type == "cuda" and torch.is_autocast_enabled("cuda")
        dtype = torch.get_autocast_dtype("cuda") if autocasts else self.model.dtype
        size = config.hidden_size // config.num_attention_heads
        suits = attention.flash_supports(device, dtype, size)
        return suits and all(attention.flash_passes_self_test(device, size, window) for window in self.windows)

    def _layout(self, batch: PackedBatch) -> attention.Layout:
        if self.uses_flash_attention():
            return attention.FlashLayout(batch.boundaries, longest=batch.buckets.shapes[-1][1])
        return attention.BucketLayout.of(batch.buckets, self.model.config.num_attention_heads)

    def _inputs(self, batch: PackedBatch) -> dict[str, Tensor]:
        return {"input_ids": batch.ids[None], "position_ids": (batch.positions + self._first_position)[None]}

    def _forward_in_buckets(self, batch: PackedBatch) -> Tensor:
        buckets = batch.buckets
        inputs = {"input_ids": batch.ids[buckets.slot_tokens], "attention_mask": buckets.slot_is_real.long()}
        if self.tokenizer.root_token_type is not None:
            roots = batch.anchors[batch.word_rows[:, 0]]
            token_types = torch.zeros_like(batch.ids).index_fill(0, roots, self.tokenizer.root_token_type)
            inputs["token_type_ids"] = token_types[buckets.slot_tokens]
        states = [
            self.model(**dict(zip(inputs, bucket, strict=True))).last_hidden_state.flatten(0, 1)
            for bucket in zip(*map(buckets.split, inputs.values()), strict=True)
        ]
        return torch.cat(states).index_select(0, buckets.token_slots[batch.anchors])


def _keep_wanted_tokens(_: nn.Module, __: object, arguments: dict[str, Any], output: tuple[Any, ...]) -> Any:
    if "wanted_tokens" not in arguments:
        return output
    return output[0].index_select(1, arguments["wanted_tokens"]), *output[1:]


def encoder_width(name: str, shape: dict[str, Any]) -> int | None:
    """Find the size of an encoder's vectors from its config alone.

    Args:
        name: as for `WordEncoder.load`.
        shape: changes to lay over its config.

    Returns:
        The size, or None if the config cannot be read.
    """
    configs = (storage.join(folder, "config.json") for folder in (storage.join(name, ENCODER_FOLDER), name))
    with contextlib.suppress(OSError, ValueError, StrictDataclassError):
        url = next(filter(storage.exists, configs), None)
        with tempfile.TemporaryDirectory() as folder:
            if url:
                Path(folder, "config.json").write_bytes(storage.read_bytes(url))
            return int(hugging_face.load_config(folder if url else name, **shape).hidden_size)
    return None


@contextlib.contextmanager
def _source_of(name: str) -> Iterator[str]:
    """Yield what transformers is to load: a local folder, or a name on Hugging Face."""
    if storage.is_local(name):
        output = Path(storage.resolve(name)[1])
        hugging_face.require_no_links_out(output, [output / ENCODER_FOLDER, *output.glob("heads.*")])
    for folder in (storage.join(name, ENCODER_FOLDER), name):
        if storage.exists(storage.join(folder, "config.json")):
            with storage.local_copy(folder) as local:
                yield str(local)
            return
    if Path(name).is_dir() or Path(name).is_absolute() or not storage.is_local(name):
        raise UserError(f"{name}: no config.json here; give a model's folder, or its name on Hugging Face")
    yield name


def _with_dropout(config: Any, dropout: float | None) -> Any:
    config = copy.deepcopy(config)
    if dropout is not None:
        config.update(
            {key: float(dropout) for key, value in vars(config).items() if "dropout" in key and value is not None}
        )
    return config
