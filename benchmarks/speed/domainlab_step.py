"""DomainLab's HDUVA, as a black box: built from command-line options, run by its trainer."""

import torch
from domainlab.arg_parser import mk_parser_main
from domainlab.exp.exp_main import Exp
from domainlab.tasks.task_dset import mk_task_dset
from domainlab.tasks.utils_task import ImSize
from torch.nn.functional import one_hot
from torch.utils.data import TensorDataset

OPTIONS = """
    --model hduva --nocu --loglevel ERROR --te_d 2 --gamma_y 1e5
    --zy_dim 64 --zd_dim 64 --zx_dim 64 --topic_dim 3 --nname conv_bn_pool_2
    --nname_encoder_x2topic_h conv_bn_pool_2 --nname_encoder_sandwich_x2h4zd conv_bn_pool_2
"""


def domainlab_step(images, labels, domains, batch_size, learning_rate):
    """A function that trains on one batch."""
    x, y, d = torch.tensor(images) / 255, torch.tensor(labels), torch.tensor(domains)
    y = one_hot(y).float()
    task = mk_task_dset(isize=ImSize(*x.shape[1:]), dim_y=y.shape[1], taskna="speed")
    for domain in d.unique().tolist():
        examples = TensorDataset(x[d == domain], y[d == domain])
        task.add_domain(name=str(domain), dset_tr=examples, dset_val=examples)
    options = mk_parser_main().parse_args(
        f"{OPTIONS} --bs {batch_size} --lr {learning_rate}".split()
    )
    torch.manual_seed(0)
    trainer = Exp(options, task).trainer
    trainer.before_tr()
    trainer.before_epoch()
    batch = next(iter(trainer.loader_tr))[:3]
    assert len(batch[0]) == batch_size

    def step():
        torch.manual_seed(0)  # now and then, other noise gives it a gradient of NaN
        trainer.tr_batch(*batch, None, 0, 1)

    return step
