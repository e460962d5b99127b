"""Every call of the API. A method takes its request's fields as keyword arguments."""

from playgate import v1 as pb
from playgate_client import conveniences
from playgate_client.calls import Call, Paged, Stream, rpc, streaming_rpc


class Api:
    propose = rpc(pb.ProposeRequest, pb.Receipt)
    amend = rpc(pb.AmendRequest, pb.Receipt)
    rebase = rpc(pb.RebaseRequest, pb.Receipt)
    rerun_evals = rpc(pb.RerunEvalsRequest, pb.Receipt)
    approve = rpc(pb.ApproveRequest, pb.Receipt)
    approve_without_evals = rpc(pb.ApproveWithoutEvalsRequest, pb.Receipt)
    start_canary = rpc(pb.StartCanaryRequest, pb.Receipt)
    promote = rpc(pb.PromoteRequest, pb.Receipt)
    reject = rpc(pb.RejectRequest, pb.Receipt)
    add_comment = rpc(pb.AddCommentRequest, pb.Receipt)
    activate = rpc(pb.ActivateRequest, pb.Receipt)

    get_change = rpc(pb.GetChangeRequest, pb.Change)
    preview_change = rpc(pb.PreviewChangeRequest, pb.Change)
    list_changes = Paged(pb.ListChangesRequest, pb.ListChangesResponse, pb.Change)
    list_inbox = Paged(pb.ListInboxRequest, pb.ListInboxResponse, pb.Change)
    follow = Stream(conveniences.follow)
    wait_for_evals = Call(conveniences.wait_for_evals)

    try_evals = streaming_rpc(pb.TryEvalsRequest, pb.TryEvalsResponse)

    list_resources = Paged(pb.ListResourcesRequest, pb.ListResourcesResponse, pb.Resource)
    list_revisions = Paged(pb.ListRevisionsRequest, pb.ListRevisionsResponse, pb.Revision)
    get_revision = rpc(pb.GetRevisionRequest, pb.GetRevisionResponse)

    resolve = rpc(pb.ResolveRequest, pb.ResolvedSkill)
    watch = streaming_rpc(pb.WatchRequest, pb.WatchResponse)

    find_missing_files = rpc(pb.FindMissingFilesRequest, pb.FindMissingFilesResponse)
    download_file = streaming_rpc(pb.DownloadFileRequest, pb.DownloadFileResponse)
    upload = Call(conveniences.upload)
    download = Call(conveniences.download)

    report_runs = rpc(pb.ReportRunsRequest, pb.Receipt)
    label_run = rpc(pb.LabelRunRequest, pb.Receipt)
    erase_run = rpc(pb.EraseRunRequest, pb.Receipt)
    get_run = rpc(pb.GetRunRequest, pb.GetRunResponse)
    list_runs = Paged(pb.ListRunsRequest, pb.ListRunsResponse, pb.RunRecord)
    list_scorecards = Paged(pb.ListScorecardsRequest, pb.ListScorecardsResponse, pb.Scorecard)
    get_canary_history = rpc(pb.GetCanaryHistoryRequest, pb.GetCanaryHistoryResponse)

    create_principal = rpc(pb.CreatePrincipalRequest, pb.Receipt)
    set_access = rpc(pb.SetAccessRequest, pb.Receipt)
    remove_principal = rpc(pb.RemovePrincipalRequest, pb.Receipt)
    create_team = rpc(pb.CreateTeamRequest, pb.Receipt)
    remove_team = rpc(pb.RemoveTeamRequest, pb.Receipt)
    issue_token = rpc(pb.IssueTokenRequest, pb.Receipt)
    revoke_token = rpc(pb.RevokeTokenRequest, pb.Receipt)
    reset_tokens = rpc(pb.ResetTokensRequest, pb.Receipt)
    get_principal = rpc(pb.GetPrincipalRequest, pb.Principal)
    list_principals = Paged(pb.ListPrincipalsRequest, pb.ListPrincipalsResponse, pb.Principal)
    list_teams = Paged(pb.ListTeamsRequest, pb.ListTeamsResponse, pb.Team)

    stream_events = streaming_rpc(pb.StreamEventsRequest, pb.StreamEventsResponse)

    get_projection_status = rpc(pb.GetProjectionStatusRequest, pb.GetProjectionStatusResponse)
    rebuild_projections = streaming_rpc(pb.RebuildProjectionsRequest, pb.RebuildProjectionsResponse)
