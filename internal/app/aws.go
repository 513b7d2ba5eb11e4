package app

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
)

type awsParts struct{ aws *aws.Config }

// awsConfig loads the SDK's settings on first use, so that a Gate without AWS
// never looks for credentials.
func (p *awsParts) awsConfig(ctx context.Context) (aws.Config, error) {
	if p.aws == nil {
		loaded, err := config.LoadDefaultConfig(ctx)
		if err != nil {
			return aws.Config{}, fmt.Errorf("loading the AWS settings: %w", err)
		}
		if loaded.Region == "" {
			return aws.Config{}, errors.New("AWS_REGION: set it to a Region, such as us-east-1; `gate dev` runs without AWS")
		}
		p.aws = &loaded
	}
	return *p.aws, nil
}
