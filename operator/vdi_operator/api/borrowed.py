"""Kubernetes' own types, where a template embeds them. Spelling them out lets apply refuse a misspelt field."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, WithJsonSchema

from vdi_operator.api.fields import Model, checked, rule

Word = Annotated[str, Field(max_length=253)]
IntOrString = Annotated[int | str, WithJsonSchema({"x-kubernetes-int-or-string": True, "maxLength": 32})]


class KeyReference(Model):
    name: Word = Field(description="The object's name, in the session's namespace.")
    key: Word = Field(description="The entry to read.")
    optional: bool | None = Field(None, description="Start even if the object or the entry is missing.")


class FieldReference(Model):
    field_path: Word = Field(description="A field of the Pod, such as metadata.namespace.")
    api_version: Word | None = Field(None, description="The version that the path is written for.")


class ResourceReference(Model):
    resource: Word = Field(description="A resource of a container, such as limits.cpu.")
    container_name: Word | None = Field(None, description="The container, if not the desktop.")
    divisor: IntOrString | None = Field(None, description="The unit of the value.")


class EnvSource(Model):
    secret_key_ref: KeyReference | None = Field(None, description="An entry of a Secret.")
    config_map_key_ref: KeyReference | None = Field(None, description="An entry of a ConfigMap.")
    field_ref: FieldReference | None = Field(None, description="A field of the Pod.")
    resource_field_ref: ResourceReference | None = Field(None, description="A request or a limit.")


class EnvVar(Model):
    model_config = ConfigDict(
        json_schema_extra=checked(
            rule("!has(self.value) || !has(self.valueFrom)", "set value or valueFrom, not both")
        )
    )

    name: Word = Field(min_length=1, description="The variable's name.")
    value: str | None = Field(None, max_length=32768, description="Its value.")
    value_from: EnvSource | None = Field(None, description="Where its value comes from.")


class LabelRequirement(Model):
    key: str = Field(max_length=317, description="The label.")
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"] = Field(description="The test.")
    values: tuple[Word, ...] | None = Field(None, max_length=64, description="For In and NotIn.")


class LabelSelector(Model):
    match_labels: dict[str, Word] | None = Field(None, max_length=64, description="Labels that must match.")
    match_expressions: tuple[LabelRequirement, ...] | None = Field(
        None, max_length=64, description="Tests that must pass."
    )


class AddressBlock(Model):
    cidr: Word = Field(description="A range of addresses, such as 192.0.2.0/24.")
    except_: tuple[Word, ...] | None = Field(
        None, alias="except", max_length=256, description="Ranges to leave out."
    )


class Peer(Model):
    ip_block: AddressBlock | None = Field(None, description="Addresses.")
    namespace_selector: LabelSelector | None = Field(None, description="Namespaces.")
    pod_selector: LabelSelector | None = Field(None, description="Pods.")


class Port(Model):
    protocol: Literal["TCP", "UDP", "SCTP"] = Field("TCP", description="The protocol.")
    port: IntOrString | None = Field(None, description="A number or a name. Unset is every port.")
    end_port: int | None = Field(None, ge=1, le=65535, description="The last port of a range.")


class EgressRule(Model):
    to: tuple[Peer, ...] | None = Field(None, max_length=256, description="Where to. Unset is anywhere.")
    ports: tuple[Port, ...] | None = Field(None, max_length=64, description="Which ports. Unset is all.")
