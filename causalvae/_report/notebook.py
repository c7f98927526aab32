"""A result in a notebook: its drawing and its table."""

from causalvae._export.looks import key
from causalvae._report.picture import inline_svg
from causalvae._report.templating import render
from causalvae._result.nodes import describe_nodes
from causalvae._result.view import View


def notebook_html(view: View) -> str:
    return render("notebook.html", view=view, svg=inline_svg(view), key=key(view, describe_nodes(view)))
