"""Amazon Bedrock: Converse and InvokeModel, on boto3 and aiobotocore."""
