"""Runs in the peers' environment: eole_train.py FOLDER transformer|recurrent PRECISION STEPS REPORT_EVERY."""

import sys

from eole.config.run import TrainConfig
from eole.train_single import main

folder, kind, precision, steps, report_every = sys.argv[1:]
MODELS = {
    "transformer": {
        "architecture": "transformer",
        "layers": 3,
        "hidden_size": 256,
        "heads": 4,
        "transformer_ff": 1024,
        "add_qkvbias": True,
        "add_ffnbias": True,
        "share_embeddings": True,
        "share_decoder_embeddings": True,
        "embeddings": {"word_vec_size": 256, "position_encoding_type": "SinusoidalInterleaved"},
    },
    "recurrent": {
        "architecture": "custom",
        "hidden_size": 256,
        "layers": 1,
        "embeddings": {"word_vec_size": 256},
        "encoder": {"encoder_type": "brnn", "rnn_type": "GRU"},
        "decoder": {"decoder_type": "rnn", "rnn_type": "GRU", "global_attention": "mlp"},
    },
}
training = {
    "model_path": f"{folder}/eole-model",
    "train_steps": int(steps),
    "valid_steps": 10**6,
    "save_checkpoint_steps": 0,
    "batch_type": "tokens",
    "batch_size": 2048,
    "normalization": "tokens",
    "bucket_size": 29000,
    "num_workers": 0,
    "self_attn_backend": "pytorch",
    "compute_dtype": precision,
    "optim": "adam",
    "adam_beta2": 0.98,
    "learning_rate": 0.001,
    "max_grad_norm": 1,
    "label_smoothing": 0.1,
    "dropout": [0.1],
    "attention_dropout": [0.0],
    "param_init_method": "xavier_uniform",
}
config = TrainConfig(
    data={"corpus_1": {"path_src": f"{folder}/pieces.en", "path_tgt": f"{folder}/pieces.fr"}},
    src_vocab=f"{folder}/pieces.vocab",
    share_vocab=True,
    seed=1,
    report_every=int(report_every),
    model=MODELS[kind],
    training=training,
)
main(config, device_id=-1)
