package operatorpolicy

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// subscriptionSpec is spec.subscription: the spec of OLM's Subscription, and a namespace.
type subscriptionSpec struct {
	Name                string              `json:"name"`
	Namespace           string              `json:"namespace,omitempty"`
	Channel             string              `json:"channel,omitempty"`
	Source              string              `json:"source"`
	SourceNamespace     string              `json:"sourceNamespace"`
	StartingCSV         string              `json:"startingCSV,omitempty"`
	InstallPlanApproval string              `json:"installPlanApproval,omitempty"`
	Config              *subscriptionConfig `json:"config,omitempty"`
}

type subscriptionConfig struct {
	Selector     *metav1.LabelSelector       `json:"selector,omitempty"`
	NodeSelector map[string]string           `json:"nodeSelector,omitempty"`
	Tolerations  []corev1.Toleration         `json:"tolerations,omitempty"`
	Resources    corev1.ResourceRequirements `json:"resources,omitzero"`
	EnvFrom      []corev1.EnvFromSource      `json:"envFrom,omitempty"`
	Env          []corev1.EnvVar             `json:"env,omitempty"`
	Volumes      []corev1.Volume             `json:"volumes,omitempty"`
	VolumeMounts []corev1.VolumeMount        `json:"volumeMounts,omitempty"`
	Affinity     *corev1.Affinity            `json:"affinity,omitempty"`
	Annotations  map[string]string           `json:"annotations,omitempty"`
}

// groupSpec is spec.operatorGroup: the spec of OLM's OperatorGroup, a name and a namespace.
type groupSpec struct {
	Name               string                `json:"name,omitempty"`
	Namespace          string                `json:"namespace,omitempty"`
	TargetNamespaces   []string              `json:"targetNamespaces,omitempty"`
	Selector           *metav1.LabelSelector `json:"selector,omitempty"`
	ServiceAccountName string                `json:"serviceAccountName,omitempty"`
	StaticProvidedAPIs *bool                 `json:"staticProvidedAPIs,omitempty"`
	UpgradeStrategy    string                `json:"upgradeStrategy,omitempty"`
}
