"""A template that names an object which does not exist is told to create it."""

import pytest


@pytest.mark.api_only
@pytest.mark.parametrize(
    ("field", "kind"),
    [
        ("serviceAccountName", "ServiceAccount"),
        ("priorityClassName", "PriorityClass"),
        ("runtimeClassName", "RuntimeClass"),
    ],
)
def test_the_advice_is_to_create_the_missing_object(desktops, field, kind):
    template = desktops.template(podTemplate={"spec": {field: "absent"}})

    message = desktops.create(template=template).reaches("Failed", "AdmissionDenied")["message"]

    assert message.endswith(f'Create {kind} "absent", or change template "{template.name}" to do without it.')
