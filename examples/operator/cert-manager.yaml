# Installs cert-manager, and approves upgrades to the listed versions only.
# A pending upgrade to any other version makes the policy NonCompliant.
apiVersion: policy.open-cluster-management.io/v1beta1
kind: OperatorPolicy
metadata:
  name: cert-manager
spec:
  remediationAction: enforce
  severity: high
  complianceType: musthave
  subscription:
    name: cert-manager
    namespace: cert-manager
    channel: stable
    startingCSV: cert-manager.v1.16.1
  upgradeApproval: Automatic
  versions:
    - cert-manager.v1.16.5
  complianceConfig:
    upgradesAvailable: NonCompliant
