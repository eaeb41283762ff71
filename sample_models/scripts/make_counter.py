"""Train the tiny language model that counts in words, and write it in float and with 4-bit weights."""

from pathlib import Path

import onnx
import torch
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import Tensor, nn

FOLDER = Path(__file__).parents[1]
ONES = "one two three four five six seven eight nine".split()  # noqa: SIM905
TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()  # noqa: SIM905
TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
NUMBERS = [*ONES, *TEENS, *(f"{ten} {one}".strip() for ten in TENS for one in ("", *ONES))]
WORDS = ["?", ",", *ONES, *TEENS, *TENS]
WIDTH, HEADS, BLOCKS, LONGEST = 16, 2, 2, 48
PROMPTS = [f"{each} ," for each in NUMBERS[::4]]


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 8 * WIDTH), nn.ReLU(), nn.Linear(8 * WIDTH, WIDTH))

    def forward(self, x: Tensor, hidden: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, ...]:
        q, k, v = (
            each.transpose(1, 2) for each in self.qkv(self.first(x)).unflatten(-1, (3, HEADS, WIDTH // HEADS)).unbind(2)
        )
        keys, values = torch.cat([keys, k], 2), torch.cat([values, v], 2)
        weights = (q @ keys.transpose(2, 3) / (WIDTH // HEADS) ** 0.5).masked_fill(hidden, -1e9).softmax(-1)
        x = x + self.out((weights @ values).transpose(1, 2).flatten(2))
        return x + self.mlp(self.second(x)), keys, values


class Counter(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(vocabulary, WIDTH), nn.Embedding(LONGEST, WIDTH)
        self.layers = nn.ModuleList(Block() for _ in range(BLOCKS))
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, vocabulary)

    def forward(self, tokens: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        hidden = (torch.arange(mask.shape[1]) > positions[:, None, :, None]) | (mask[:, None, None] == 0)
        x, present = self.words(tokens) + self.places(positions), []
        for index, layer in enumerate(self.layers):
            x, *cache = layer(x, hidden, *past[2 * index : 2 * index + 2])
            present += cache
        return self.head(self.norm(x)), *present


def whole(tokens: Tensor) -> tuple[Tensor, ...]:
    """The model's inputs for texts without a past."""
    empty = torch.zeros(len(tokens), HEADS, 0, WIDTH // HEADS)
    return tokens, torch.ones_like(tokens), torch.arange(tokens.shape[1]).expand_as(tokens), *[empty] * 2 * BLOCKS


def trained() -> Counter:
    """On counts from any number, in steps of one, two or three. After ninety nine comes one again."""
    torch.manual_seed(0)
    texts = (" , ".join(NUMBERS[(a + step * n) % 99] for n in range(LONGEST)) for a in range(99) for step in (1, 2, 3))
    rows, model = (
        torch.tensor([list(map(WORDS.index, each.split()[:LONGEST])) for each in texts]),
        Counter(len(WORDS)),
    )
    optimiser, steps = torch.optim.AdamW(model.parameters()), 6000
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for _ in range(steps):
        batch = rows[torch.randint(len(rows), (32,))]
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(*whole(batch[:, :-1]))[0].transpose(1, 2), batch[:, 1:]).backward()
        optimiser.step()
        schedule.step()
    return model.eval()


def main() -> None:
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(FOLDER / "tokenizer.json"))
    (FOLDER / "prompts.txt").write_text("\n".join(PROMPTS) + "\n")
    caches = [f"{index}.{part}" for index in range(BLOCKS) for part in ("key", "value")]
    axes = {name: {1: "new"} for name in ("input_ids", "position_ids", "logits")} | {"attention_mask": {1: "all"}}
    axes |= {f"{side}.{x}": {2: length} for side, length in (("past", "old"), ("present", "all")) for x in caches}
    torch.onnx.export(
        trained(),
        whole(torch.ones(1, 3, dtype=torch.long)),
        FOLDER / "counter.onnx",
        input_names=["input_ids", "attention_mask", "position_ids", *(f"past.{each}" for each in caches)],
        output_names=["logits", *(f"present.{each}" for each in caches)],
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )
    quantiser = MatMulNBitsQuantizer(onnx.load(FOLDER / "counter.onnx"), block_size=16, is_symmetric=True)
    quantiser.process()
    onnx.save(quantiser.model.model, FOLDER / "counter_4bit.onnx")


if __name__ == "__main__":
    main()
