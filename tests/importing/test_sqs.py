import json

import pytest

from engine import SpecError
from tests.engine.simulating import result
from tests.importing.config_files import Imported

ARN = "arn:aws:sqs:eu-west-1:123456789012:"
FUNCTION_ARN = "arn:aws:lambda:eu-west-1:123456789012:function:ship"
REDRIVE = json.dumps({"deadLetterTargetArn": f"{ARN}dead", "maxReceiveCount": 4})
ATTRIBUTES = {"VisibilityTimeout": "90", "MessageRetentionPeriod": "345600", "DelaySeconds": "0"}
FUNCTION = {"FunctionName": "ship", "FunctionArn": FUNCTION_ARN, "Timeout": 15}
MAPPING = {
    "UUID": "u",
    "EventSourceArn": f"{ARN}orders",
    "FunctionArn": f"{FUNCTION_ARN}:live",
    "State": "Enabled",
    "BatchSize": 5,
    "MaximumBatchingWindowInSeconds": 2,
    "FunctionResponseTypes": ["ReportBatchItemFailures"],
    "ScalingConfig": {"MaximumConcurrency": 50},
}
REPLIES = {
    "queue.json": {"Attributes": ATTRIBUTES | {"QueueArn": f"{ARN}orders", "RedrivePolicy": REDRIVE}},
    "dead.json": {"Attributes": ATTRIBUTES | {"QueueArn": f"{ARN}dead"}},
    "function.json": FUNCTION,
    "reserved.json": {"ReservedConcurrentExecutions": 20},
    "mappings.json": {"EventSourceMappings": [MAPPING, MAPPING | {"EventSourceArn": "arn:aws:kinesis:::stream/s"}]},
}

SAM = """\
Transform: AWS::Serverless-2016-10-31
Parameters:
  Stage: {Type: String, Default: prod}
  Receives: {Type: Number, Default: 4}
Mappings:
  Sizes:
    prod: {Visibility: 90}
Conditions:
  IsTest: !Equals [!Ref Stage, test]
  HasDeadLetters: !And [!Not [!Condition IsTest], !Equals [a, a]]
Globals:
  Function:
    Timeout: 15
    ReservedConcurrentExecutions: 3
Resources:
  Dead: {Type: "AWS::SQS::Queue"}
  Orders:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ["${Start}ers", {Start: ord}]
      VisibilityTimeout: !FindInMap [Sizes, !Ref Stage, Visibility]
      RedrivePolicy: !If
        - HasDeadLetters
        - deadLetterTargetArn: !GetAtt Dead.Arn
          maxReceiveCount: !Ref Receives
        - !Ref AWS::NoValue
  OnlyInTests: {Type: "AWS::SQS::Queue", Condition: IsTest}
  ship:
    Type: AWS::Serverless::Function
    Properties:
      ReservedConcurrentExecutions: 20
      Environment: {Variables: {PASSWORD: hunter2}}
      Events:
        Jobs:
          Type: SQS
          Properties:
            Queue: !GetAtt Orders.Arn
            BatchSize: 5
            MaximumBatchingWindowInSeconds: 2
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: 50}
"""

TEMPLATE = {
    "Resources": {
        "Q": {
            "Type": "AWS::SQS::Queue",
            "Properties": {"QueueName": "orders", "VisibilityTimeout": 90, "RedrivePolicy": json.loads(REDRIVE)},
        },
        "ship": {"Type": "AWS::Lambda::Function", "Properties": {"Timeout": 15, "ReservedConcurrentExecutions": 20}},
        "Live": {"Type": "AWS::Lambda::Alias", "Properties": {"FunctionName": {"Ref": "ship"}}},
        "M": {
            "Type": "AWS::Lambda::EventSourceMapping",
            "Properties": MAPPING | {"EventSourceArn": {"Fn::GetAtt": ["Q", "Arn"]}, "FunctionName": {"Ref": "Live"}},
        },
    }
}


def resource(address, **values):
    return {"address": address, "mode": "managed", "type": address.split(".")[-2], "values": values}


def terraform(key, queue, mapping, **more):
    queues = [resource("module.q.aws_sqs_queue.this[0]", name="orders", visibility_timeout_seconds=90, **queue)]
    mapping |= {"batch_size": 5, "maximum_batching_window_in_seconds": 2, "enabled": True}
    mapping |= {"function_response_types": ["ReportBatchItemFailures"], "scaling_config": [{"maximum_concurrency": 50}]}
    root = [
        resource("aws_sqs_queue.dead", name="dead"),
        resource("aws_lambda_function.f", function_name="ship", timeout=15, reserved_concurrent_executions=20),
        resource("aws_lambda_function.web", function_name="web", timeout=1, reserved_concurrent_executions=-1),
        resource("aws_lambda_event_source_mapping.m", **mapping),
    ]
    values = {"root_module": {"resources": root, "child_modules": [{"address": "module.q", "resources": queues}]}}
    return {"format_version": "1.0", "terraform_version": "1.9.0", key: values} | more


STATE = terraform(
    "values", {"redrive_policy": REDRIVE}, {"event_source_arn": f"{ARN}orders", "function_name": FUNCTION_ARN}
)


@pytest.mark.parametrize(
    "files",
    [
        REPLIES,
        {"all.txt": "\n".join(map(json.dumps, REPLIES.values()))},
        {name: REPLIES[name] for name in ("queue.json", "mappings.json")}
        | {"f": {"Configuration": FUNCTION, "Concurrency": REPLIES["reserved.json"]}},
        {"template.yaml": SAM},
        {"deployed.json": {"TemplateBody": SAM}},
        {"template.json": TEMPLATE},
        {"state.json": STATE},
    ],
)
def test_every_description_of_one_stack_gives_the_same_model(files):
    imported = Imported(files)
    assert imported.sizes == {"ship": (50, 1, ["orders"])}
    assert imported.policy == {
        "name": "today",
        "preset": "sqs-lambda",
        "timeout": 15,
        "delivery": {"lease": 90},
        "retry": {"max_attempts": 4},
        "batch": {"size": 5, "wait": 2, "on_failure": "job"},
        "limits": {"ttl": 345_600, "concurrency": 20, "throttled": "fail"},
    }
    assert "hunter2" not in repr(imported.found)


def test_a_redrive_policy_under_a_condition_that_is_off_limits_nothing():
    imported = Imported({"t": SAM.replace("Default: prod", "Default: test").replace("prod: {", "test: {")})
    assert imported.rules("orders").retry.max_attempts == "unlimited"
    assert 'parameters "Stage"' in imported.unknowns


def test_a_parameter_with_no_default_is_unknown():
    imported = Imported({"t": SAM.replace(", Default: prod", "")})
    assert 'VisibilityTimeout for "orders": the parameter Stage has no value' in imported.unknowns
    assert 'maxReceiveCount for "orders"' in imported.unknowns


def test_a_condition_that_rests_on_itself_is_refused():
    with pytest.raises(SpecError, match="refer to themselves"):
        Imported({"t": SAM.replace("!Equals [!Ref Stage, test]", "!Not [!Condition HasDeadLetters]")})


def test_a_plan_is_joined_by_its_references():
    def expressions(address, **references):
        return {"address": address, "expressions": {key: {"references": [each]} for key, each in references.items()}}

    module = {
        "resources": [expressions("aws_sqs_queue.this", redrive_policy="var.redrive")],
        "outputs": {"arn": {"expression": {"references": ["aws_sqs_queue.this[0].arn"]}}},
    }
    mapping = {"event_source_arn": "module.q.arn", "function_name": "aws_lambda_function.f.arn"}
    root = {
        "resources": [expressions("aws_lambda_event_source_mapping.m", **mapping)],
        "module_calls": {"q": {"module": module}},
    }
    imported = Imported({"plan": terraform("planned_values", {}, {}, configuration={"root_module": root})})
    assert imported.sizes == {"ship": (50, 1, ["orders"])}
    assert imported.rules("orders").delivery.lease == 90
    assert 'maxReceiveCount for "orders": the plan knows it only after apply' in imported.unknowns


def test_a_reply_that_is_missing_is_asked_for():
    imported = Imported({"m": REPLIES["mappings.json"]})
    remedies = " ".join(each.remedy for each in imported.assembled.unknowns)
    assert "get-queue-attributes" in remedies
    assert "get-function" in remedies


def test_a_reservation_goes_to_the_function_that_its_file_names():
    other = MAPPING | {"EventSourceArn": f"{ARN}mail", "FunctionArn": FUNCTION_ARN.replace("ship", "send")}
    mappings = {"m": {"EventSourceMappings": [MAPPING, other]}}
    imported = Imported(mappings | {"send-limit.json": REPLIES["reserved.json"]})
    assert [imported.rules(queue).limits.concurrency for queue in ("orders", "mail")] == [None, 20]
    assert (
        "Which function limit.json is about" in Imported(mappings | {"limit.json": REPLIES["reserved.json"]}).unknowns
    )


def test_a_queue_that_cloudformation_named_is_joined_to_its_jobs():
    deployed = "shop-Orders-1AbCdEfGhIjK"
    template = SAM.replace("QueueName", "Tags").replace(", Condition: IsTest", "")
    imported = Imported({"t": template}, queues=[deployed])
    assert imported.sizes == {"ship": (50, 1, [deployed])}
    assert imported.rules(deployed).delivery.lease == 90


def test_a_fifo_queue_with_a_delay():
    reply = {"Attributes": ATTRIBUTES | {"QueueArn": f"{ARN}q.fifo", "DelaySeconds": "45"}}
    imported = Imported({"q": reply}, queues=["q.fifo"], keyed=True)
    assert (imported.policy["preset"], imported.policy["in_order"]) == ("sqs", True)
    assert imported.experiment.scenario.job_types[0].delay == 45


def test_a_disabled_mapping_consumes_nothing():
    files = REPLIES | {"mappings.json": {"EventSourceMappings": [MAPPING | {"State": "Disabled"}]}}
    imported = Imported(files, queues=["orders"])
    assert "ship" not in imported.pools
    assert "is disabled" in imported.unknowns


def test_a_function_whose_queue_gets_no_jobs_stays_idle():
    pools = [{"name": "a", "workers": 50, "queues": ["default"]}, {"name": "b", "workers": 50, "queues": ["idle"]}]
    scenario = {"jobs": 20, "job_types": [{"rate": 1, "duration": 1}], "pools": pools}
    (cell,) = result(scenario, {"preset": "sqs-lambda", "timeout": 30}).cells
    assert cell.metrics["done"] == 20
