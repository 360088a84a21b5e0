package testenv

import (
	"os"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"
)

// ClusterAdminRules are the RBAC rules of cluster-admin, for GrantRules.
const ClusterAdminRules = `[{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}, {nonResourceURLs: ["*"], verbs: ["*"]}]`

// User is an identity with a client certificate. It has no permissions until GrantRules is called.
type User struct {
	Name       string
	Config     *rest.Config
	Kubeconfig string

	cluster *Cluster
}

// AddUser issues a client certificate for name and groups.
func (c *Cluster) AddUser(name string, groups ...string) *User {
	c.t.Helper()
	user, err := c.env.AddUser(envtest.User{Name: name, Groups: groups}, &rest.Config{QPS: -1})
	requireNoError(c.t, err, "adding user "+name)
	return &User{Name: name, Config: user.Config(), Kubeconfig: c.WriteKubeconfig(user.Config()), cluster: c}
}

// GrantRules binds the user to rules, a YAML list of RBAC rules, in namespace, or cluster-wide if namespace is empty.
// GrantRules and revoke both return only after the authorizer has observed the change.
func (u *User) GrantRules(namespace, rules string) (revoke func()) {
	c := u.cluster
	c.t.Helper()
	role := &rbacv1.ClusterRole{Name: "testenv-" + rand.String(8)}
	requireNoError(c.t, yaml.UnmarshalStrict([]byte(rules), &role.Rules), "decoding RBAC rules")
	// A sentinel verb that only this role grants shows when the authorizer's cache has the binding.
	role.Rules = append(role.Rules,
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"sentinels"}, Verbs: []string{role.Name}})
	waitForAuthorizer := func(allowed bool) {
		c.t.Helper()
		WaitUntil(c.t, "the permissions of "+u.Name+" to change", func() bool {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               u.Name,
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Resource: "sentinels", Verb: role.Name},
			}}
			requireNoError(c.t, c.Client.Create(newContext(), review), "reviewing access")
			return review.Status.Allowed == allowed
		})
	}

	meta := metav1.ObjectMeta{Name: role.Name, Namespace: namespace}
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role.Name}
	subjects := []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: u.Name}}
	var binding client.Object = &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects}
	if namespace != "" {
		binding = &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects}
	}
	requireNoError(c.t, c.Client.Create(newContext(), role), "creating a role")
	requireNoError(c.t, c.Client.Create(newContext(), binding), "binding a role")
	waitForAuthorizer(true)
	return func() {
		c.t.Helper()
		requireNoError(c.t, c.Client.Delete(newContext(), binding), "deleting a role binding")
		waitForAuthorizer(false)
	}
}

// CreateToken returns a bearer token for serviceAccount, and creates the ServiceAccount if it does not exist.
func (c *Cluster) CreateToken(namespace, serviceAccount string) string {
	c.t.Helper()
	c.ApplyIn(namespace, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: "+serviceAccount+"}}")
	request, err := c.Clientset.CoreV1().ServiceAccounts(namespace).
		CreateToken(newContext(), serviceAccount, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	requireNoError(c.t, err, "requesting a token")
	return request.Status.Token
}

// WriteKubeconfig writes config to a new file, which is removed with the cluster, and returns its path.
func (c *Cluster) WriteKubeconfig(config *rest.Config) string {
	c.t.Helper()
	file, err := os.CreateTemp(c.dir, "*.kubeconfig")
	requireNoError(c.t, err, "creating the kubeconfig file")
	requireNoError(c.t, file.Close(), "closing the kubeconfig file")
	requireNoError(c.t, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "testenv",
		Contexts:       map[string]*clientcmdapi.Context{"testenv": {Cluster: "testenv", AuthInfo: "testenv"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"testenv": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"testenv": {
			ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Token: config.BearerToken,
		}},
	}, file.Name()), "writing a kubeconfig")
	return file.Name()
}
