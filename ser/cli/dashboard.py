"""`ser dashboard`."""

import os
from argparse import Namespace

from ser.errors import UserError


def dashboard(arguments: Namespace) -> int:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    from ser.reports.workspace import views

    layouts = views(arguments.entity, arguments.project)
    if arguments.dry_run:
        for view in layouts:
            print(
                view.name, *(f"  {each.name}: {len(each.panels)} panels" for each in view.sections), sep="\n"
            )
        return 0
    try:
        if not wandb.login(prompt=False, verify=False):
            raise UserError("There is no W&B API key. Run `wandb login`, or try --dry-run.")
        for view in layouts:
            print(f"{view.name}: {view.save().url}")
    except UserError:
        raise
    except Exception as error:  # W&B's errors share no base class
        raise UserError(
            f"W&B did not save the dashboard of {arguments.entity}/{arguments.project}: {error}"
        ) from None
    return 0
