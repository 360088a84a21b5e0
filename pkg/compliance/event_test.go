package compliance

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

func TestEventsOfLongNamesAreValid(t *testing.T) {
	g := NewWithT(t)
	name := strings.Repeat("a.", 126) + "a"
	subject := NewSubject(metav1.TypeMeta{}, metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{{Name: name}}})
	r := NewReport("NonCompliant; 100%s")
	r.Summary, r.Info = strings.Repeat("x", 2000), "info"
	event := subject.NewComplianceEvent(r, "host")
	g.Expect(validation.IsDNS1123Subdomain(event.Name)).To(BeEmpty())
	g.Expect(event.Message).To(Equal("NonCompliant; 100%s"))
	g.Expect(subject.NewPolicyEvents([]Report{r}, "host")).To(HaveEach(And(
		HaveField("Name", WithTransform(validation.IsDNS1123Subdomain, BeEmpty())),
		HaveField("Note", WithTransform(func(s string) int { return len(s) }, BeNumerically("<=", MaxNoteBytes))))))
}
