from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Field, Router
from ninja.pagination import paginate
from ninja.responses import Status as Reply

from experiments.accounts import SignedInRequest
from experiments.api.common import AuthoredOut, Pages
from experiments.api.experiments import find
from experiments.models import Experiment, ShareLink

router = Router(tags=["Share links"])


class ShareLinkOut(AuthoredOut):
    id: int
    url: str = Field(description="Whoever has it can read the experiment.")
    created_at: datetime

    @staticmethod
    def resolve_url(link: ShareLink, context: dict[str, HttpRequest]) -> str:
        return context["request"].build_absolute_uri(link.get_absolute_url())


def _own(request: HttpRequest, experiment_id: UUID) -> Experiment:
    experiment = find(experiment_id)
    experiment.check_can_change(request.user)
    return experiment


@router.get("/{uuid:experiment_id}/share-links", response=list[ShareLinkOut])
@paginate(Pages)
def list_share_links(request: HttpRequest, experiment_id: UUID) -> QuerySet[ShareLink]:
    return _own(request, experiment_id).share_links.select_related("author")


@router.post("/{uuid:experiment_id}/share-links", response={201: ShareLinkOut})
def create_share_link(request: SignedInRequest, experiment_id: UUID) -> Reply[ShareLink]:
    return Reply(201, _own(request, experiment_id).share_links.create(author=request.user))


@router.delete("/{uuid:experiment_id}/share-links/{int:link_id}", response={204: None})
def revoke_share_link(request: HttpRequest, experiment_id: UUID, link_id: int) -> None:
    get_object_or_404(_own(request, experiment_id).share_links, pk=link_id).delete()
