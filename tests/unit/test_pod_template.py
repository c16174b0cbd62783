"""podTemplates as people write them for JupyterHub and Kubeflow, and what platforms need of a Pod."""

import pytest
from samples import session, template

from vdi_operator.policy.start import validate_session
from vdi_operator.workload.network_policy import build_policy_spec
from vdi_operator.workload.pod import build_pod
from vdi_operator.workload.pre_pull import build_pre_pull
from vdi_operator.workload.service import build_service
from vdi_operator.workload.warm import build_warm_pod

KARPENTER, AUTOSCALER = "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict"


def desktop(**fields):
    return {"containers": [{"name": "desktop", **fields}]}


def mounting(name, path, **more):
    return desktop(volumeMounts=[{"name": name, "mountPath": path, **more}])


def claiming(name):
    return {"volumes": [{"name": "workspace", "persistentVolumeClaim": {"claimName": name}}]}


def built(**spec):
    made = template(**spec)
    assert validate_session(session(), made) is None
    return build_pod(session(), made.spec)


@pytest.mark.parametrize(
    ("spec", "cure"),
    [
        ({"containers": [{"name": "notebook", "env": []}]}, 'name it "desktop"'),
        ({"restartPolicy": "Always"}, "Remove it"),
        (desktop(restartPolicy="Always"), "Remove it"),
        ({"activeDeadlineSeconds": 3600}, "lifecycle.maxRunTime"),
        ({"hostNetwork": True}, "NetworkPolicy"),
        ({"volumes": [{"name": "home", "emptyDir": {}}]}, "under persistence"),
        (claiming("claim-{username}"), "{username}"),
        (claiming("vdi-bob-0123456789ab"), "person's home"),
        (mounting("nfs", "/data", subPath="{user_server}"), "{user_server}"),
        (mounting("workspace", "/home/user"), "persistence.mountPath"),
        (mounting("workspace", "/home/user/"), "persistence.mountPath"),
        (desktop(volumeMounts=None), "Leave the field out"),
        (desktop(env=[{"name": "HOME", "value": "/home/jovyan"}]), "persistence.mountPath"),
        (desktop(env=[{"name": "VNC_PW", "value": "shared"}]), "own password"),
        (desktop(securityContext={"runAsUser": 0}), "runAsRoot: true"),
        ({"securityContext": {"runAsUser": 0}}, "runAsRoot: true"),
        (desktop(securityContext={"privileged": True}), "runAsRoot: true"),
        (desktop(env=[{"name": "HOME", "value": "/home/$(NB_USER)"}]), "persistence.mountPath"),
    ],
)
def test_what_would_lose_files_or_escape_a_limit_is_refused_with_its_cure(spec, cure):
    problem = validate_session(session(), template(podTemplate={"spec": spec}))

    assert problem.reason == "InvalidTemplate"
    assert cure in problem.message


@pytest.mark.parametrize(
    "spec",
    [
        {"securityContext": {"fsGroup": 100}, "serviceAccountName": "default-editor"},
        {"volumes": [{"name": "dshm", "emptyDir": {}}], **mounting("dshm", "/dev/shm")},
        mounting("data", "/home/user/shared"),
        desktop(env=[{"name": "HOME", "value": "/home/user/jovyan"}], args=["echo ${username}"]),
        desktop(ports=[{"name": "notebook-port", "containerPort": 8888}]),
    ],
)
def test_an_ordinary_pod_template_keeps_the_home_mounted(spec):
    [container] = built(podTemplate={"spec": spec})["spec"]["containers"]

    assert {"name": "home", "mountPath": "/home/user"} in container["volumeMounts"]


@pytest.mark.parametrize("field", ["initContainers", "containers"])
def test_an_added_container_that_asks_for_root_is_not_held_to_the_desktops_non_root_rule(field):
    added = {"name": "set-permissions", "image": "tools", "securityContext": {"runAsUser": 0}}

    spec = built(podTemplate={"spec": {field: [added]}})["spec"]

    assert spec[field][-1]["securityContext"] == {"runAsUser": 0, "runAsNonRoot": False}
    assert spec["securityContext"]["runAsNonRoot"] is True


def test_a_pod_is_never_forgotten_before_its_programs_have_ended():
    spec = built(podTemplate={"spec": {"terminationGracePeriodSeconds": 0}})["spec"]

    assert spec["terminationGracePeriodSeconds"] == 1


def test_a_pod_template_cannot_set_what_the_operator_reads_back():
    ours = {"vdi-operator.dev/pool": "any", "team": "ml"}

    metadata = built(podTemplate={"metadata": {"labels": ours, "annotations": ours}})["metadata"]

    assert ours.keys() & metadata["labels"].keys() == ours.keys() & metadata["annotations"].keys() == {"team"}


def test_autoscalers_leave_a_desktop_alone_unless_it_is_warm_or_its_template_says_otherwise():
    plain = built()["metadata"]["annotations"]
    overridden = built(podTemplate={"metadata": {"annotations": {AUTOSCALER: "true"}}})["metadata"][
        "annotations"
    ]
    warm = build_warm_pod(session().meta, template(), "seed")["metadata"]["annotations"]

    assert (plain[KARPENTER], plain[AUTOSCALER]) == ("true", "false")
    assert (overridden[KARPENTER], overridden[AUTOSCALER]) == ("true", "true")
    assert not {KARPENTER, AUTOSCALER} & warm.keys()


def test_a_service_mesh_is_told_not_to_wait_for_a_vnc_client_to_speak():
    assert (
        built(display={"port": 5905})["metadata"]["annotations"]["config.linkerd.io/opaque-ports"] == "5905"
    )
    assert build_service(session(), {"display": 5905})["spec"]["ports"][0]["appProtocol"] == "tcp"


def test_openshift_assigns_the_ids_of_desktops_and_of_pre_pulls():
    pre_pull = build_pre_pull(session().meta, template(platformAssignsIds=True).spec)

    for spec in (built(platformAssignsIds=True)["spec"], pre_pull["spec"]["template"]["spec"]):
        assert not {"runAsUser", "runAsGroup", "fsGroup"} & spec["securityContext"].keys()
        assert spec["securityContext"]["runAsNonRoot"] is True


def test_egress_rules_allow_the_port_of_openshifts_resolver():
    [dns] = build_policy_spec(session(), ["display"], None, "vdi-system")[0]["egress"]

    assert {(port["protocol"], port["port"]) for port in dns["ports"]} == {
        (protocol, port) for protocol in ("TCP", "UDP") for port in (53, 5353)
    }


@pytest.mark.parametrize("more", [{}, {"podTemplate": {"spec": mounting("workspace", "/home/jovyan")}}])
def test_a_home_that_the_templates_env_moves_off_its_volume_is_refused(more):
    problem = validate_session(session(), template(env=[{"name": "HOME", "value": "/home/jovyan"}], **more))

    assert "persistence.mountPath" in problem.message


def test_a_folder_of_ones_own_on_a_shared_volume_can_be_the_home():
    def problem(source, volume):
        spec = mounting("workspace", "/home/user", subPathExpr="$(WHO)") | volume
        return validate_session(
            session(), template(env=[{"name": "WHO", **source}], podTemplate={"spec": spec})
        )

    pod_name = {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    assert problem(pod_name, claiming("nfs")) is None
    assert problem({"value": "jovyan"}, claiming("nfs"))
    assert problem(pod_name, {"volumes": [{"name": "workspace", "emptyDir": {}}]})


@pytest.mark.parametrize("limits", [{"cpu": 4}, {"memory": "8Gi"}, {"nvidia.com/gpu": 1}])
def test_a_pod_template_cannot_give_more_than_the_maximum(limits):
    most = {"max": {"cpu": 2, "memory": "4Gi", "gpu": 0}}
    made = template(resources=most, podTemplate={"spec": desktop(resources={"limits": limits})})

    assert "resources.default" in validate_session(session(), made).message


def test_an_init_container_can_inherit_root_from_the_pod():
    spec = {"securityContext": {"runAsUser": 0}, **desktop(securityContext={"runAsUser": 1000})}

    assert "runAsNonRoot" not in built(podTemplate={"spec": spec})["spec"]["securityContext"]


def test_a_template_can_ask_for_a_scratch_home_beside_the_real_one():
    spec = mounting("scratch", "/scratch") | {"volumes": [{"name": "scratch", "emptyDir": {}}]}

    [container] = built(env=[{"name": "HOME", "value": "/scratch"}], podTemplate={"spec": spec})["spec"][
        "containers"
    ]

    assert {"name": "home", "mountPath": "/home/user"} in container["volumeMounts"]
