package app

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
)

// awsConfig loads the SDK's settings on first use, so that a Gate without AWS
// never looks for credentials.
func (a *app) awsConfig(ctx context.Context) (aws.Config, error) {
	if a.aws == nil {
		loaded, err := loadAWSConfig(ctx)
		if err != nil {
			return aws.Config{}, err
		}
		a.aws = &loaded
	}
	return *a.aws, nil
}

func loadAWSConfig(ctx context.Context) (aws.Config, error) {
	loaded, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return aws.Config{}, fmt.Errorf("loading the AWS settings: %w", err)
	}
	if loaded.Region == "" {
		return aws.Config{}, errors.New("AWS_REGION: set it to a Region, such as us-east-1; `gate dev` runs without AWS")
	}
	return loaded, nil
}
