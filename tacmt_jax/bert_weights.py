"""Where a BERT's weights are in a state dict."""

from rs_core.weights.hub import load_tensors
from rs_core.weights.porting import Variables, port, renamer

BERT_RULES = [
    (r"bert\.(\w+_embeddings)", r"bert.embeddings.\1"),
    (r"bert\.norm\.", "bert.embeddings.LayerNorm."),
    (r"(bert\.layer\d+)\.self_attn\.out\.", r"\1.attention.output.dense."),
    (r"(bert\.layer\d+)\.self_attn\.", r"\1.attention.self."),
    (r"(bert\.layer\d+)\.norm1", r"\1.attention.output.LayerNorm"),
    (r"(bert\.layer\d+)\.linear1", r"\1.intermediate.dense"),
    (r"(bert\.layer\d+)\.linear2", r"\1.output.dense"),
    (r"(bert\.layer\d+)\.norm2", r"\1.output.LayerNorm"),
    (r"bert\.layer(\d+)", r"bert.encoder.layer.\1"),
]
BERT_UNUSED = r"bert\.(pooler\..*|cls\..*|embeddings\.position_ids)"


def pretrained_bert(template: Variables, model: str) -> Variables:
    """The variables of a `Bert`, from a hub name or a local folder."""
    modern = renamer([(r"^(bert\.)?", "bert."), (r"\.gamma$", ".weight"), (r"\.beta$", ".bias")])
    tensors = {modern(key): tensor for key, tensor in load_tensors(model).items()}
    torch_key = renamer([("^", "bert."), *BERT_RULES])
    return port(template, tensors, torch_key, source=model, unused=BERT_UNUSED)
