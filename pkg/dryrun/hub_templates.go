package dryrun

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/hubtemplates"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// resolveHubTemplates resolves hub templates as the hub would for a Policy, and otherwise as the agent would.
func (run *policyRun) resolveHubTemplates(ctx context.Context) error {
	root := cmp.Or(run.policy.Parent, run.policy.Object)
	disabled := v1.TemplatesDisabled(map[string]string{v1.DisableTemplatesAnnotation: root.Annotation(v1.DisableTemplatesAnnotation)})
	if disabled || !render.HasHubTemplate(run.policy.Object.Field("@this").Raw) {
		return nil
	}
	if run.ClusterName == "" {
		return errors.New("the policy has hub templates: pass --cluster-name, and --hub-objects for the objects that they look up")
	}
	hub := run.misses.wrapSource(run.hub, "in --hub-objects")
	if run.policy.Parent != nil {
		return run.resolveAsHub(ctx, hub.View(nil))
	}
	resolver := hubtemplates.Resolver{Hub: hub, Engine: run.engine, ClusterName: run.ClusterName}
	resolved, err := resolver.Open(func() {}).Resolve(ctx, run.policy.Object)
	if err != nil {
		return err
	}
	var spec map[string]any
	err = utiljson.Unmarshal(resolved.Spec, &spec)
	run.content["spec"], run.secrets = spec, resolved.Secrets
	return err
}

func (run *policyRun) resolveAsHub(ctx context.Context, hub objects.Reader) error {
	template, err := hubtemplates.NewRootPolicy(run.policy.Parent).Compile(run.engine, run.content)
	if err != nil {
		return err
	}
	target := hubtemplates.Target{
		ClusterName: run.ClusterName,
		GetCluster:  func() (*objects.Object, error) { return run.getManagedCluster(ctx) },
	}
	if template.UsesEncryption() {
		// An error may quote the ciphertext, so the key must be random.
		target.Encryption = &render.Encryption{Key: make([]byte, 32), IV: make([]byte, aes.BlockSize)}
		_, _ = rand.Read(target.Encryption.Key) // It never fails.
	}
	resolved, secrets, err := template.Resolve(ctx, hub, target)
	if err != nil {
		return err
	}
	run.content, run.secrets = resolved, secrets
	if target.Encryption != nil {
		return run.injectEncryptionKey(target.Encryption)
	}
	return nil
}

func (run *policyRun) getManagedCluster(ctx context.Context) (*objects.Object, error) {
	cluster, _ := run.hub.Get(ctx, hubtemplates.ManagedClusters, objects.Key{Name: run.ClusterName})
	if cluster == nil {
		return nil, fmt.Errorf("the lookup for .ManagedClusterLabels found no ManagedCluster %s in --hub-objects", run.ClusterName)
	}
	return cluster, nil
}

// injectEncryptionKey provides the IV annotation and the key Secret that the hub would send for decryption.
func (run *policyRun) injectEncryptionKey(encryption *render.Encryption) error {
	annotations, _ := run.metadata()["annotations"].(map[string]any)
	if annotations == nil {
		annotations = map[string]any{}
	}
	annotations[v1.EncryptionIVAnnotation] = base64.StdEncoding.EncodeToString(encryption.IV)
	run.metadata()["annotations"] = annotations
	secret, err := objects.FromContent(map[string]any{
		"apiVersion": "v1", "kind": objects.Secrets.Kind, "data": map[string]any{"key": encryption.Key},
		"metadata": map[string]any{"name": render.EncryptionKeySecret, "namespace": run.metadata()["namespace"]},
	})
	if err == nil {
		run.keys = objects.NewSnapshot([]objects.Resource{objects.Secrets}, []*objects.Object{secret})
	}
	return err
}
