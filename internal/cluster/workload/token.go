package workload

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// tokenValidity covers a slow join, and bounds the life of a token that a killed kk could not revoke.
	tokenValidity = 15 * time.Minute
	// joinGroup is the one that kubeadm lets join.
	joinGroup = "system:bootstrappers:kubeadm:default-node-token"
)

// Token makes a bootstrap token, and returns once the API accepts it. It does not sign cluster-info, since joins
// discover the cluster from a file. revoke works even if its context has ended.
func (c *Client) Token(ctx context.Context) (token string, revoke func(context.Context) error, err error) {
	if token, err = bootstraputil.GenerateBootstrapToken(); err != nil {
		return "", nil, err
	}
	id, secret, _ := strings.Cut(token, ".")
	revoke = func(ctx context.Context) error { return c.revoke(ctx, id) }
	err = poll(ctx, changeTimeout, func(ctx context.Context) error {
		if err := c.storeToken(ctx, id, secret); err != nil {
			return err
		}
		review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: id + "." + secret}}
		review, err := c.api.AuthenticationV1().TokenReviews().Create(ctx, review, metav1.CreateOptions{})
		if err == nil && !review.Status.Authenticated {
			return errors.New("the API server does not accept it; is its enable-bootstrap-token-auth off?")
		}
		return err
	})
	if err != nil {
		return "", nil, errors.Join(fmt.Errorf("making a join token: %w", err), revoke(ctx))
	}
	return token, revoke, nil
}

func (c *Client) storeToken(ctx context.Context, id, secret string) error {
	_, err := c.api.CoreV1().Secrets(metav1.NamespaceSystem).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: bootstraputil.BootstrapTokenSecretName(id)},
		Type:       bootstrapapi.SecretTypeBootstrapToken,
		StringData: map[string]string{
			bootstrapapi.BootstrapTokenDescriptionKey:      "Made by kk to join a node.",
			bootstrapapi.BootstrapTokenIDKey:               id,
			bootstrapapi.BootstrapTokenSecretKey:           secret,
			bootstrapapi.BootstrapTokenExpirationKey:       c.router.link().now().Add(tokenValidity).UTC().Format(time.RFC3339),
			bootstrapapi.BootstrapTokenUsageAuthentication: "true",
			bootstrapapi.BootstrapTokenExtraGroupsKey:      joinGroup,
		},
	}, metav1.CreateOptions{})
	return client.IgnoreAlreadyExists(err)
}

func (c *Client) revoke(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerTimeout)
	defer cancel()
	err := poll(ctx, answerTimeout, func(ctx context.Context) error {
		return client.IgnoreNotFound(c.api.CoreV1().Secrets(metav1.NamespaceSystem).Delete(ctx, bootstraputil.BootstrapTokenSecretName(id), metav1.DeleteOptions{}))
	})
	if err != nil {
		return fmt.Errorf("revoking a join token, which expires by itself within %.0f minutes: %w", tokenValidity.Minutes(), err)
	}
	return nil
}
