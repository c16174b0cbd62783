from vdi_testkit.waiting import eventually


def test_a_greeting_gets_its_text_through_faults_and_takes_it_along(operator, proxy, kube):
    proxy.refuse(500, lambda call: call.resource == "configmaps", times=2)

    kube.create("Greeting", "world", spec={"whom": "world"})

    assert eventually(lambda: kube.get("ConfigMap", "world"))["data"] == {"text": "Hello, world"}
    kube.delete("Greeting", "world")
    eventually(lambda: kube.find("ConfigMap", "world"), lambda found: found is None)
