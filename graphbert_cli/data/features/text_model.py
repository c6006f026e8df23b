"""Text as the vectors of a transformers encoder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from pickle import UnpicklingError
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from graphbert_cli import progress
from graphbert_cli.data.features.base import ColumnEncoder, Encoded, TextEmbedder
from graphbert_cli.errors import InputError
from graphbert_cli.host import quiet_transformers

if TYPE_CHECKING:
    from graphbert_cli.data.features.sentence_layers import SentenceLayers

MOST_TOKENS = 512  # unless a sentence-transformers model names its own limit
# Runs store its vectors, so it must never change.
_PROBE = "A graph of 42 Papers, and a café: b, c, d or e? "
_TEXTS_AT_ONCE = 8_192  # tokenised together, and then sorted by length
_CPU_BATCH_TOKENS, _DEVICE_BATCH_TOKENS = 2_048, 32_768


@dataclass(frozen=True)
class TextModelEncoder(ColumnEncoder):
    family = "text"
    fit_rows = 0

    width: int

    @classmethod
    def fit(cls, column: str, samples: Sequence[pa.Array], embedder: TextEmbedder) -> Self:
        assert embedder.model is not None
        trial = embedder.embed(embedder.model, pa.array(["text"], pa.large_string()))
        return cls(column, int(trial.shape[1]))

    def names(self) -> list[str]:
        return [f"{self.column}[{i}]" for i in range(self.width)]

    def transform(self, values: pa.Array, embedder: TextEmbedder) -> Encoded:
        assert embedder.model is not None
        vectors = embedder.embed(embedder.model, values)
        if vectors.shape[1] != self.width:
            raise InputError(
                f"The text model {embedder.model!r} now gives {vectors.shape[1]} numbers for a "
                f"text, but the run was trained on {self.width}. Put the original model back."
            )
        return Encoded(vectors, {})


def embed_texts(
    model: str, texts: pa.Array, device: str = "cpu", pooling: str = "model"
) -> np.ndarray:
    """float32 [N, D], of norm 1, and zeros for a blank. `pooling` is the setting `text_pooling`."""
    trimmed = pc.utf8_trim_whitespace(texts).fill_null("")
    distinct = trimmed.filter(pc.not_equal(trimmed, "")).unique().sort()
    first_rows = pc.index_in(distinct, value_set=trimmed).to_numpy()
    with _loaded(model, pooling) as (tokenizer, encoder, layers):
        import torch

        encoder.to(device)
        limit, unpooled = (
            _most_tokens(tokenizer, encoder, layers),
            layers.unpooled_tokens(tokenizer),
        )
        budget = _CPU_BATCH_TOKENS if device == "cpu" else _DEVICE_BATCH_TOKENS

        def pooled(token_lists: list[list[int]]) -> np.ndarray:
            longest = max(1, *map(len, token_lists))
            padding = [tokenizer.pad_token_id or 0] * longest
            tokens = torch.tensor([(t + padding)[:longest] for t in token_lists], device=device)
            lengths = torch.tensor([len(t) for t in token_lists], device=device)
            places = torch.arange(longest, device=device)
            mask = places < lengths[:, None]
            states = encoder(input_ids=tokens, attention_mask=mask.long()).last_hidden_state
            return layers.vectors(states, mask & (places >= unpooled)).numpy()

        width = pooled([tokenizer("text")["input_ids"]]).shape[1]
        vectors = np.zeros((len(texts), width), np.float32)
        with progress.track(f"Encoding text with {model}", len(distinct)) as advance:
            for start in range(0, len(distinct), _TEXTS_AT_ONCE):
                # No token is near 32 characters long on average, so this cuts nothing that is read.
                chunk = distinct[start:][:_TEXTS_AT_ONCE].to_pylist()
                chunk = [layers.prepared(text[: 32 * limit]) for text in chunk]
                tokens = tokenizer(chunk, truncation=True, max_length=limit)["input_ids"]
                for rows in _batches(np.array([len(t) for t in tokens]), budget):
                    vectors[first_rows[start + rows]] = pooled([tokens[row] for row in rows])
                    advance(len(rows))
        encoder.to("cpu")  # it is kept, and training needs the device's memory
    originals = pc.index_in(trimmed, value_set=trimmed).to_numpy()
    repeats = np.flatnonzero(originals != np.arange(len(texts)))
    vectors[repeats] = vectors[originals[repeats]]
    return vectors


def fingerprint(model: str, pooling: str) -> tuple[str, np.ndarray]:
    """A key of the tokens and their vectors, and the vectors of two texts.

    Every other weight has a part in those. They stay alike in whatever files the model is saved.
    """
    with _loaded(model, pooling) as (tokenizer, encoder, _):
        digest = xxhash.xxh3_128(repr(sorted(tokenizer.get_vocab().items())).encode())
        digest.update(encoder.get_input_embeddings().weight.detach().contiguous().numpy().data)
    texts = pa.array([_PROBE, _PROBE * 50], pa.large_string())
    return digest.hexdigest(), embed_texts(model, texts, pooling=pooling)


def hub_revision(model: str) -> str:
    """The commit of a model on the hub. Its name, if it is not to be had: loading will say why."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        name = _source(model)
        if not isinstance(config := try_to_load_from_cache(name, "config.json"), str):
            with quiet_transformers():
                config = hf_hub_download(name, "config.json")
    except (InputError, OSError, ValueError):
        return model
    return Path(config).parent.name


@contextmanager
def _loaded(model: str, pooling: str) -> Iterator[tuple[Any, Any, "SentenceLayers"]]:
    source = _source(model)
    edited = max((file.stat().st_mtime_ns for file in Path(source).rglob("*.*")), default=0)
    import torch

    # Loading draws random numbers for unused heads, which must not disturb a seeded run.
    with quiet_transformers(), torch.random.fork_rng(devices=[]), torch.inference_mode():
        yield _load(model, source, edited, pooling)


def _most_tokens(tokenizer: Any, encoder: Any, layers: "SentenceLayers") -> int:
    limits = [layers.most_tokens or tokenizer.model_max_length]
    if (positions := getattr(encoder.config, "max_position_embeddings", None) or 0) > 0:
        table = getattr(getattr(encoder, "embeddings", None), "position_embeddings", None)
        # RoBERTa and its kin count positions from just after the padding's number.
        padding = getattr(table, "padding_idx", None)
        limits.append(positions if padding is None else positions - padding - 1)
    # A tokenizer without a limit claims 10³⁰.
    return min(*limits, MOST_TOKENS if layers.is_plain or min(limits) > 2**20 else 2**20)


def _batches(lengths: np.ndarray, budget: int) -> Iterator[np.ndarray]:
    """Rows of like length, longest first, in batches of at most `budget` padded tokens."""
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        size = max(1, budget // max(1, lengths[order[0]]))
        yield order[:size]
        order = order[size:]


def _source(model: str) -> str:
    """A folder or a hub name. transformers would look a mistyped folder up on the hub."""
    path = Path(model).expanduser()
    if (path / "config.json").is_file() or (path / "modules.json").is_file():
        return str(path.resolve())
    if path.exists():
        raise InputError(
            f"--text-model {model}: this is not a folder with a config.json. Name the folder that "
            "save_pretrained wrote, or a model on the hub."
        )
    names_a_path = model.startswith((".", "~", "/")) or model.endswith("/") or "\\" in model
    in_a_folder = len(path.parts) == 2 and path.parent.is_dir()
    if names_a_path or in_a_folder or len(path.parts) not in (1, 2):
        raise InputError(
            f"--text-model {model}: there is no such folder. Name a folder that holds a model, or "
            "one on the hub such as sentence-transformers/all-MiniLM-L6-v2. If a run's model has "
            "moved, give its new place with --text-model."
        )
    return model


@lru_cache(maxsize=1)
def _load(model: str, source: str, edited: int, pooling: str) -> tuple[Any, Any, "SentenceLayers"]:
    """Kept for the next chunk of texts, unless the folder's files have been `edited` since."""
    import torch
    from safetensors import SafetensorError
    from transformers import AutoModel, AutoTokenizer

    from graphbert_cli.data.features.sentence_layers import SentenceLayers, UnknownStep

    local = Path(source).is_dir()
    if not local:
        progress.note(f"Loading the text model {model} from the Hugging Face hub or its cache.")
    try:
        layers = SentenceLayers.read(source) if pooling == "model" else SentenceLayers()
        options: dict[str, Any] = {"subfolder": layers.subfolder, "trust_remote_code": False}
        encoder, report = AutoModel.from_pretrained(
            source, dtype=torch.float32, output_loading_info=True, **options
        )
        tokenizer = AutoTokenizer.from_pretrained(source, **options)
    except UnknownStep as error:
        raise InputError(
            f"--text-model {model}: its {error} is not supported. Use another model, or "
            "--set text_pooling=mean for the mean of its encoder's tokens."
        ) from None
    except (
        OSError,
        ValueError,
        KeyError,
        ImportError,
        RuntimeError,
        SafetensorError,
        UnpicklingError,
    ) as error:
        cause = str(error).strip().partition("\n")[0]
        where = "it does not load" if local else "it is no folder, and did not load from the hub"
        raise InputError(f"--text-model {model}: {where}. {cause}") from error
    if encoder.main_input_name != "input_ids" or hasattr(encoder.config, "vision_config"):
        raise InputError(f"--text-model {model}: this is not a text encoder. Name one that is.")
    # transformers fills in missing weights at random. The pooler and the decoder are not used.
    missing = [key for key in report["missing_keys"] if not key.startswith(("pooler.", "decoder."))]
    if missing:
        raise InputError(
            f"--text-model {model}: its weights lack {min(missing)}, which its config.json asks "
            "for. Save or download the model again."
        )
    # Without its files, transformers makes a tokenizer that reads every word as unknown.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(
            f"--text-model {model}: the tokenizer's files are missing. Save the tokenizer into "
            "the same folder."
        )
    return (
        tokenizer,
        encoder.get_encoder() if encoder.config.is_encoder_decoder else encoder,
        layers,
    )
