"""What the forms of the profile and of the console share."""

from typing import Any

from django import forms

from approvals.actions import Refusal, access
from approvals.config import config
from approvals.models import Person
from ledger.models import Agent


class ChangeForm(forms.Form):
    """Edits stored values, which are its `initial`. A page that was opened earlier never puts old ones back.

    Each field also posts the value that the page showed. Save only `changes`, the fields that the person edited.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for field in self.fields.values():
            field.show_hidden_initial = True
        self.conflicts: dict[str, str] = {}
        if self.is_bound:
            self._catch_up()

    def _catch_up(self) -> None:
        """Give each field that has been changed elsewhere its present value."""
        data: Any = self.data
        self.data = data = data.copy()
        for name in self.fields:
            shown_as = self.add_initial_prefix(name)
            present = self.initial.get(name, "")
            shown = data.get(shown_as, present)
            typed = data.get(name, "").strip()
            if shown != present:
                if typed not in (shown, present):
                    self.conflicts[name] = typed
                data[name] = present
            data[shown_as] = present

    def clean(self) -> None:
        for name, typed in self.conflicts.items():
            self.add_error(
                name,
                "Nothing was saved: this was changed after you opened the page, and now shows its present value. "
                f"You had entered “{typed}”.",
            )

    @property
    def changes(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in self.changed_data}


class TokenForm(forms.Form):
    channels = forms.MultipleChoiceField(
        label="Limit the token to these channels",
        required=False,
        choices=lambda: [(name, name) for name in config().channels],
        widget=forms.CheckboxSelectMultiple,
        help_text="With none ticked it may use all, including those added later.",
    )
    widen = forms.BooleanField(label="Allow more: the ticked channels or, with none ticked, all", required=False)

    def __init__(self, *args: Any, holder: Agent | Person | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.holder = holder
        usual = None
        if holder:
            usual = access.default_channels(holder)
        if usual is None:
            del self.fields["widen"]
        elif usual:
            self.fields["channels"].help_text = f"With none ticked it may use only {', '.join(usual)}, as before."
        else:
            self.fields["channels"].help_text = "Tick the channels that it may use."

    def issue(self, actor: str) -> str | None:
        """The new token, or None if the form has errors."""
        if not self.is_valid():
            return None
        assert self.holder
        widen = self.cleaned_data.get("widen", False)
        try:
            return access.issue_token(actor, self.holder, self.cleaned_data["channels"], widen=widen)
        except Refusal as refusal:
            if refusal.code != "wider":
                raise
            self.add_error("channels", f"{refusal.message} If you mean it, also tick “Allow more”.")
            return None
